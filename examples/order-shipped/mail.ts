export interface Mail {
  to: string;
  subject: string;
  /** The same at every delivery of an event, so a provider that takes such a key sends the mail once. */
  idempotencyKey: string;
}

/** Prints the mail. Call your own provider here. */
export async function send(mail: Mail): Promise<void> {
  console.log(JSON.stringify(mail));
}
