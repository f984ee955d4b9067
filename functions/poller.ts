import { createClients } from '../lib/aws/clients.js';
import { cloudWatchTelemetry } from '../lib/aws/cloudwatch.js';
import { readDeployedConfig } from '../lib/aws/deployed-config.js';
import { setting } from '../lib/aws/environment.js';
import { dynamoStore } from '../lib/aws/store.js';
import type { Config } from '../lib/config/pipeline.js';
import { DUTIES } from '../lib/poller/duties.js';
import { poll } from '../lib/poller/poller.js';

const telemetry = cloudWatchTelemetry(setting(process.env, 'pipeline'), 'poller');
const store = dynamoStore(createClients().dynamodb, setting(process.env, 'table'));
let config: Config | undefined;

export async function handler(): Promise<void> {
  config ??= await readDeployedConfig(store, setting(process.env, 'deployment'));
  await poll(DUTIES, { config, store, telemetry }).finally(telemetry.flush);
}
