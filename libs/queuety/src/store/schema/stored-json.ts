// Anyone with access to the tables can edit a JSON column. A reader that threw would fail the transaction or the
// list that the row shares with others, so each reader checks the shape and passes over what does not fit.

/** Returns `undefined` for text that is not JSON. */
export function parseStored(text: string | null): unknown {
  try {
    return text === null ? null : JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Returns the value's properties, or none if it is not an object. */
export function fieldsOf(value: unknown): Record<string, unknown> {
  return typeof value === 'object' && value !== null ? (value as Record<string, unknown>) : {};
}
