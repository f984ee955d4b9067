import type pg from 'pg';
import { LogicalReplicationService } from 'pg-logical-replication';
import { Failure } from '../failure.js';
import { type ClientConfig, dial } from './dial.js';
import { explain, serverOf } from './explain.js';
import { Plugin } from './plugin.js';
import { SlotStream, type Stream, type StreamOptions } from './stream.js';

export type { Message, RelationMessage } from './pgoutput.js';
export type { Stream, StreamOptions } from './stream.js';

/** Takes the slot, and gives its stream, paused. */
export function openStream(options: StreamOptions): Promise<Stream> {
  return dial(options.connection, 'reader', (config) => subscribe(config, options));
}

function subscribe(config: ClientConfig, options: StreamOptions): Promise<Stream> {
  // Without both of these, the service acknowledges whatever it has received.
  const service = new LogicalReplicationService(config, { acknowledge: { auto: false, timeoutSeconds: 0 } });
  const plugin = new Plugin(options.publications, options.confirmed);
  return new Promise((resolve, reject) => {
    let stream: SlotStream | undefined;
    const fail = (error: unknown): void => (stream ? stream.fail(explain(error, options.connection)) : reject(error));
    service.on('error', fail);
    service.on('start', () => {
      const client = plugin.client as pg.Client;
      // From 18 on the server only warns of a missing publication, and leaves its changes out.
      client.on('notice', ({ routine }) => routine === 'LoadPublications' && fail(missingPublication(options.slot)));
      stream = new SlotStream(service, client, plugin.senderTimeoutMs, options);
      resolve(stream);
    });
    const finished = (): void => fail(new Failure('transient', `${serverOf(options.connection)} ended the stream`));
    service.subscribe(plugin, options.slot).then(finished, fail);
  });
}

/** The next run finds the loss, unless the publication has been made again by hand. */
function missingPublication(slot: string): Failure {
  return new Failure(
    'transient',
    `A publication of the slot ${slot} was dropped: if this repeats, drop the slot too, so that slot.on-loss applies.`,
  );
}
