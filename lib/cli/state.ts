import { connectServices, createClients } from '../aws/services.js';
import { loadConfig } from '../config/load.js';
import type { Config } from '../config/pipeline.js';
import { Failure } from '../failure.js';
import { findResources } from '../local/provision.js';
import type { Store } from '../protocol/services.js';

/** The options that say which pipeline a command is about. */
export interface StateOptions {
  config: string;
  endpoint?: string;
}

export interface PipelineState {
  config: Config;
  store: Store;
}

/** Opens the state of a pipeline that runs elsewhere, or has run, for as long as `work` takes. It creates nothing. */
export async function withState<T>(options: StateOptions, work: (state: PipelineState) => Promise<T>): Promise<T> {
  if (options.endpoint === undefined) {
    throw new Failure(
      'input',
      'Say where the pipeline keeps its state: pass --endpoint URL, with the URL that "pgwake dev --endpoint" was given.',
    );
  }
  // What runs at an endpoint is `pgwake dev`, on its own slot.
  const { config } = loadConfig(options.config, { env: process.env, slotSuffix: '_dev' });
  const clients = createClients(options.endpoint);
  try {
    const { store } = connectServices(clients, await findResources(clients, config.pipeline.name, []));
    return await work({ config, store });
  } finally {
    clients.destroy();
  }
}
