import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { App, Duration, Stack } from 'aws-cdk-lib';
import { Vpc } from 'aws-cdk-lib/aws-ec2';
import { Code, Function as LambdaFunction, Runtime } from 'aws-cdk-lib/aws-lambda';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { buildSync } from 'esbuild';
import { Pipeline } from '../../cdk/index.js';
import type { TestDatabase } from '../support/postgres.js';
import { type Properties, type Resource, STACK_NAME } from './template.js';

export interface Assembly {
  resources: Record<string, Resource>;
  outputs: Record<string, Properties>;
  /** The staged file or folder that `cdk deploy` would upload under this key. */
  asset(key: string): string;
}

/** It logs what it is given, for the test to read, and fails on one row. */
const SUBSCRIBER = `import { changeHandler } from './lib/subscriber/index.js';
const handle = changeHandler(async ({ type, after }) => {
  if (after?.note === 'poison') throw new Error('as asked');
  console.log('handled ' + type + ' ' + after?.note?.slice(0, 20));
});
export function handler(event, context) {
  for (const { body } of event.Records) console.log('received ' + body);
  return handle(event, context);
}`;

const REQUIRE = "import { createRequire as make } from 'node:module'; const require = make(import.meta.url);";

const BILLING = '{ name: billing, ordering: key, shards: 2, on-failure: dead-letter, max-attempts: 2 }';

/** A user's app: the subscription `billing` goes to a function, and `audit` to a queue. */
export function synthesize(folder: string, database: TestDatabase): Assembly {
  const config = join(folder, 'pipeline.yaml');
  // Port 9 is closed, so the pipeline works only if the construct's `database` wins over the file.
  const source = `{ type: postgres, hostname: 127.0.0.1, port: 9, username: postgres, ssl.mode: disable,
    database-name: ${database.name}, tables: public.orders, scan.startup.mode: latest-offset }`;
  writeFileSync(config, `pipeline: { name: ${database.name} }\nsource: ${source}\nsubscriptions: [${BILLING}]\n`);
  const code = join(folder, 'subscriber');
  buildSync({
    stdin: { contents: SUBSCRIBER, resolveDir: process.cwd() },
    outfile: join(code, 'index.mjs'),
    bundle: true,
    platform: 'node',
    format: 'esm',
    banner: { js: REQUIRE },
  });

  const outdir = join(folder, 'cdk.out');
  const app = new App({ outdir });
  const stack = new Stack(app, STACK_NAME);
  const pipeline = new Pipeline(stack, 'Cdc', {
    config,
    vpc: new Vpc(stack, 'Vpc'),
    secret: new Secret(stack, 'Secret'),
    database: { hostname: '127.0.0.1', port: database.port },
  });
  const props = {
    runtime: Runtime.NODEJS_24_X,
    handler: 'index.handler',
    code: Code.fromAsset(code),
    timeout: Duration.seconds(30),
  };
  pipeline.subscribeLambda('billing', new LambdaFunction(stack, 'Invoicer', props));
  pipeline.subscribeQueue('audit', { events: ['insert'] });

  const { Resources: resources, Outputs: outputs } = app.synth().getStackByName(STACK_NAME).template;
  const { files } = JSON.parse(readFileSync(join(outdir, `${STACK_NAME}.assets.json`), 'utf8'));
  return {
    resources,
    outputs,
    asset(key) {
      const file = Object.values<Properties>(files).find(({ destinations }) =>
        Object.values<Properties>(destinations).some(({ objectKey }) => objectKey === key),
      );
      if (!file) throw new Error(`No asset is uploaded as ${key}.`);
      return join(outdir, file.source.path);
    },
  };
}
