/** Whether AWS answered with one of these errors. Names hold across copies of the SDK, which classes do not. */
function isNamed(error: unknown, ...names: string[]): boolean {
  return error instanceof Error && names.includes(error.name);
}

/** What the call gives, or undefined if it fails with one of these errors. */
export async function unless<T>(names: string[], call: Promise<T>): Promise<T | undefined> {
  try {
    return await call;
  } catch (error) {
    if (isNamed(error, ...names)) return undefined;
    throw error;
  }
}
