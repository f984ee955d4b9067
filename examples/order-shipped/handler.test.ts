import { type EventDraft, lambdaContext, sqsEvent } from 'pgwake/testing';
import { beforeEach, expect, test, vi } from 'vitest';
import { handler } from './handler.js';
import { send } from './mail.js';
import type { Tables } from './tables.js';

vi.mock('./mail.js');
beforeEach(() => void vi.resetAllMocks());

function shipped(id: string, email: string | null): EventDraft<Tables> {
  return { type: 'update', table: 'public.orders', after: { id, status: 'shipped', email } };
}

test('a shipped order is mailed about, if it has an address', async () => {
  const input = sqsEvent<Tables>([shipped('1', null), shipped('2', 'ada@example.com')]);
  expect(await handler(input, lambdaContext())).toEqual({ batchItemFailures: [] });
  expect(send).toHaveBeenCalledExactlyOnceWith(
    expect.objectContaining({ to: 'ada@example.com', subject: 'Order 2 is on its way' }),
  );
});

test('when the mail fails, its message comes again', async () => {
  vi.mocked(send).mockRejectedValue(new Error('The provider is down.'));
  const input = sqsEvent<Tables>([shipped('3', 'ada@example.com')]);
  const { batchItemFailures } = await handler(input, lambdaContext());
  expect(batchItemFailures).toEqual([{ itemIdentifier: input.Records[0]?.messageId }]);
});
