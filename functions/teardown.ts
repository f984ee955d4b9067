import { createClients } from '../lib/aws/clients.js';
import { cloudWatchTelemetry } from '../lib/aws/cloudwatch.js';
import { customResource, type ResourceHandler } from '../lib/aws/custom-resource.js';
import { ENV } from '../lib/aws/deployment.js';
import { setting } from '../lib/aws/environment.js';
import { lifecycle } from '../lib/aws/lifecycle.js';
import { stackStatus } from '../lib/aws/stack-status.js';
import { dynamoStore } from '../lib/aws/store.js';

const { log } = cloudWatchTelemetry(process.env[ENV.pipeline] || 'pgwake', 'teardown');
const { dynamodb } = createClients();

// What can fail is done inside the handler, where CloudFormation gets to hear of it.
export const handler: ResourceHandler = customResource(async (event, budgetMs) => {
  const store = dynamoStore(dynamodb, setting(process.env, 'table'));
  return lifecycle({ store, stackStatus, log })(event, budgetMs);
}, log);
