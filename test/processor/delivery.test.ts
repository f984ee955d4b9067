import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { deliver, type Origin, Outbox } from '../../lib/processor/delivery.js';
import type { OutgoingMessage } from '../../lib/protocol/services.js';
import { MemoryOverflow } from '../support/memory-overflow.js';
import { seed } from '../support/seed.js';

const LIMIT = 256 * 1024;
const WRAPPING = '{"version":1,"events":[]}'.length;
const ORIGIN: Origin = { run: 3, sequence: 7, firstReceivedAt: 1_000_000, now: 1_000_000 };

const eventOf = (bytes: number) => `"${'x'.repeat(bytes - 2)}"`;

function outboxOf(events: Record<string, string[]>): Outbox {
  const outbox = new Outbox();
  for (const [subscription, all] of Object.entries(events)) for (const json of all) outbox.add(subscription, json);
  return outbox;
}

async function sent(events: Record<string, string[]>, origin: Partial<Origin> = {}, overflow = new MemoryOverflow()) {
  const messages: OutgoingMessage[] = [];
  const send = async (message: OutgoingMessage) => void messages.push(message);
  await deliver(outboxOf(events), { ...ORIGIN, ...origin }, { queueOf: () => ({ send }), overflow });
  return messages;
}

test('the format of messages and their ids does not change', async () => {
  const messages = await sent({ billing: ['{"id":"1"}', '{"id":"2"}', eventOf(LIMIT), '{"id":"4"}'] });
  await expect(`${JSON.stringify(messages, null, 2)}\n`).toMatchFileSnapshot('../fixtures/event-messages-v1.json');
});

test('an outbox counts the events of all subscriptions, and an empty one sends nothing', async () => {
  expect(outboxOf({ a: ['1', '2'], b: ['1'] }).size).toBe(3);
  expect(await sent({})).toEqual([]);
});

test('a body is filled to the last byte and no further', async () => {
  const room = LIMIT - WRAPPING;
  const sizes = async (...events: string[]) =>
    (await sent({ a: events })).map(({ body, attributes }) => attributes ?? body.length);
  expect(await sizes(eventOf(room - 2), '1')).toEqual([LIMIT]);
  expect(await sizes(eventOf(room - 1), '1')).toEqual([LIMIT - 1, WRAPPING + 1]);
  expect(await sizes(eventOf(room))).toEqual([LIMIT]);
  expect(await sizes(eventOf(room + 1))).toEqual([{ ExtendedPayloadSize: LIMIT + 1 }]);
});

test('events of any size arrive once and in order, within the limit in bytes, and alike on a retry', async () => {
  const event = fc.tuple(fc.constantFrom('x', 'é', '語'), fc.nat(120_000)).map(([unit, count]) => unit.repeat(count));
  await fc.assert(
    fc.asyncProperty(fc.array(event), async (texts) => {
      const events = { a: texts.map((text) => `"${text}"`) };
      const overflow = new MemoryOverflow();
      const messages = await sent(events, {}, overflow);
      const received = messages.flatMap(({ body, attributes }) => {
        expect(Buffer.byteLength(body)).toBeLessThanOrEqual(LIMIT);
        if (!attributes) return JSON.parse(body).events;
        const payload = Buffer.from(overflow.objects.get(JSON.parse(body)[1].s3Key) ?? []);
        expect(attributes).toEqual({ ExtendedPayloadSize: payload.length });
        const { events: alone } = JSON.parse(payload.toString());
        expect(alone).toHaveLength(1);
        return alone;
      });
      expect(received).toEqual(texts);
      expect(await sent(events, { now: ORIGIN.now + 1000 })).toEqual(messages);
    }),
    { seed, numRuns: 30 },
  );
});

test('ids differ by subscription, run, sequence, message and 4-minute span, and by nothing else', async () => {
  const two = [eventOf(200_000), eventOf(200_000)];
  const ids = async (origin: Partial<Origin>) =>
    (await sent({ a: two, b: two }, origin)).map((message) => message.deduplicationId);
  const all = await Promise.all([{}, { run: 4 }, { sequence: 8 }, { now: ORIGIN.now + 240_000 }].map(ids));
  expect(new Set(all.flat()).size).toBe(16);
  expect(await ids({ now: ORIGIN.now + 239_999 })).toEqual(all[0]);
  expect(await ids({ now: ORIGIN.now - 50 })).toEqual(all[0]);
});

test('subscriptions go side by side, each with one call in flight', async () => {
  const inFlight: string[] = [];
  const seen = new Set<string>();
  const send = async ({ group }: OutgoingMessage) => {
    inFlight.push(group);
    seen.add(inFlight.toSorted().join());
    await turn();
    inFlight.splice(inFlight.indexOf(group), 1);
  };
  const three = Array(3).fill(eventOf(200_000));
  await deliver(outboxOf({ a: three, b: three }), ORIGIN, {
    queueOf: () => ({ send }),
    overflow: new MemoryOverflow(),
  });
  expect([...seen]).toEqual(['a', 'a,b']);
});

test('a failure stops its own subscription, and is thrown once the others have finished', async () => {
  const calls: string[] = [];
  const send = async ({ group }: OutgoingMessage) => {
    await turn();
    calls.push(group);
    if (group === 'a') throw new Error('refused');
  };
  const three = Array(3).fill(eventOf(200_000));
  const ports = { queueOf: () => ({ send }), overflow: new MemoryOverflow() };
  await expect(deliver(outboxOf({ a: three, b: three }), ORIGIN, ports)).rejects.toThrow('refused');
  expect(calls).toEqual(['a', 'b', 'b', 'b']);
});

test('no pointer is sent to an object that could not be stored', async () => {
  const messages: OutgoingMessage[] = [];
  const overflow = Object.assign(new MemoryOverflow(), { put: () => Promise.reject(new Error('S3 is down')) });
  const queueOf = () => ({ send: async (message: OutgoingMessage) => void messages.push(message) });
  await expect(deliver(outboxOf({ a: [eventOf(LIMIT), '1'] }), ORIGIN, { queueOf, overflow })).rejects.toThrow('S3');
  expect(messages).toEqual([]);
});
