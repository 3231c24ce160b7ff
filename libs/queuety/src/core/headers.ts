import { type Check, checkObject } from './checks.js';
import { InvalidInputException } from './exceptions.js';

const MAX_HEADERS_BYTES = 16 * 1024;

function isJson(value: unknown): boolean {
  if (typeof value === 'number') return Number.isFinite(value);
  if (typeof value !== 'object') return typeof value === 'string' || typeof value === 'boolean';
  if (value === null || Array.isArray(value)) return true;
  // Not a comparison with Object.prototype, which is another object in Jest's sandbox.
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Returns the headers as JSON text. It refuses a value that JSON would change, and its errors quote nothing. */
export const encodeHeaders: Check<string> = (value, label) => {
  const notJson = (): InvalidInputException =>
    new InvalidInputException(
      `${label} must be plain JSON: objects, lists, text, finite numbers, booleans and null, with no cycle.`,
    );
  const headers = checkObject(value, label);
  let text: string;
  try {
    text = JSON.stringify(headers, function (this: Record<string, unknown>, key, written: unknown) {
      const given = this[key];
      const isLeftOut = given === undefined && !Array.isArray(this);
      if (isLeftOut || (isJson(given) && written === given)) return written;
      throw notJson();
    });
  } catch {
    throw notJson();
  }
  const bytes = Buffer.byteLength(text);
  if (bytes <= MAX_HEADERS_BYTES) return text;
  throw new InvalidInputException(
    `${label} takes ${bytes} bytes, and the limit on headers is ${MAX_HEADERS_BYTES}. Put large data in the payload.`,
  );
};

/** Text that is no JSON object, as when it was damaged or its key is missing, comes as `{ unreadable: text }`. */
export function decodeHeaders(text: string | undefined): Record<string, unknown> | undefined {
  if (text === undefined) return undefined;
  try {
    return checkObject(JSON.parse(text), 'headers');
  } catch {
    return { unreadable: text };
  }
}
