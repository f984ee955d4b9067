import type pg from 'pg';
import type { Lsn } from '../protocol/position.js';
import { formatLsn } from '../protocol/position.js';
import { rowLimit } from '../protocol/row-limit.js';
import { type Message, parseMessage } from './pgoutput.js';
import { pinSession } from './session.js';
import { installSieve } from './sieve.js';

const SENDER_TIMEOUT = `select setting::int as ms from pg_settings where name = 'wal_sender_timeout'`;

/** Our pgoutput plugin for pg-logical-replication, whose own loses digits and needs PostgreSQL 14. */
export class Plugin {
  readonly name = 'pgoutput';
  readonly options: { publications: string[]; from: Lsn };
  /** The service keeps its client private, so this is the only way to the socket. Set by `start`. */
  client: pg.Client | null = null;
  /** The server's wal_sender_timeout, where 0 is none. Set by `start`. */
  senderTimeoutMs = 0;

  constructor(publications: string[], from: Lsn) {
    this.options = { publications, from };
  }

  /** Settles only when streaming ends. */
  async start(client: pg.Client, slot: string): Promise<void> {
    this.client = client;
    await pinSession(client);
    // A missing publication may be told only by a warning.
    await client.query('set client_min_messages = warning');
    this.senderTimeoutMs = (await client.query<{ ms: number }>(SENDER_TIMEOUT)).rows[0]?.ms ?? 0;
    installSieve(client.connection.stream, rowLimit());
    // The replication grammar has no E'' strings, which rules out pg's escapeLiteral.
    const names = this.options.publications.map(quoteName).join(',').replaceAll("'", "''");
    const from = formatLsn(this.options.from);
    await client.query(
      `START_REPLICATION SLOT ${quoteName(slot)} LOGICAL ${from} (proto_version '1', publication_names '${names}')`,
    );
  }

  /** Returns its error, because nothing would catch a throw from here. */
  parse(buffer: Buffer): Message | Error {
    try {
      return parseMessage(buffer);
    } catch (error) {
      return error as Error;
    }
  }
}

/** What to give the service's `acknowledge`, which adds one. For 0 that makes 0/0, which confirms nothing. */
export function acknowledgement(lsn: Lsn): string {
  return lsn === 0n ? '0/-1' : formatLsn(lsn - 1n);
}

/** Reads an LSN that the service printed. There is one for each row, so this spares the checks of `parseLsn`. */
export function serviceLsn(text: string): Lsn {
  const low = BigInt(Number.parseInt(text.slice(text.indexOf('/') + 1), 16));
  return (BigInt(Number.parseInt(text, 16)) << 32n) | low;
}

function quoteName(name: string): string {
  return `"${name.replaceAll('"', '""')}"`;
}
