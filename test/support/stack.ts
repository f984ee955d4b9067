import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { onTestFinished, vi } from 'vitest';

export interface StackMock {
  name: string;
  outputs: { Description: string; Value: string }[];
  invoke(functionName: string, event: unknown): Promise<unknown>;
}

/** CloudFormation and Lambda on loopback, for this process and those that it starts during the current test. */
export async function serveStack({ name, outputs, invoke }: StackMock): Promise<void> {
  const members = outputs.map(
    ({ Description, Value }) =>
      `<member><Description>${Description}</Description><OutputValue>${Value}</OutputValue></member>`,
  );
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const [, functionName] = /\/functions\/([^/]+)\/invocations/.exec(request.url ?? '') ?? [];
    if (functionName) {
      await invoke(functionName, JSON.parse(body)).then(
        (result) => response.end(JSON.stringify(result ?? null)),
        () => response.writeHead(200, { 'x-amz-function-error': 'Unhandled' }).end('{}'),
      );
    } else if (new URLSearchParams(body).get('StackName') === name) {
      const stacks = `<Stacks><member><Outputs>${members.join('')}</Outputs></member></Stacks>`;
      response.end(
        `<DescribeStacksResponse><DescribeStacksResult>${stacks}</DescribeStacksResult></DescribeStacksResponse>`,
      );
    } else {
      const error = '<Code>ValidationError</Code><Message>No such stack</Message>';
      response.writeHead(400).end(`<ErrorResponse><Error>${error}</Error></ErrorResponse>`);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  for (const service of ['CLOUDFORMATION', 'LAMBDA']) vi.stubEnv(`AWS_ENDPOINT_URL_${service}`, endpoint);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    server.close().closeAllConnections();
  });
}
