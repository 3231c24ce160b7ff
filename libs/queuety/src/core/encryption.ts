import { type Check, listOf, required, shapeOf } from './checks.js';
import { InvalidInputException } from './exceptions.js';

export interface EncryptionOptions {
  /** Each is 32 random bytes in base64. The first encrypts, and all of them decrypt. */
  keys: readonly string[];
}

export interface RekeyResult {
  /** How many rows have been encrypted anew. */
  rewritten: number;
  /** How many values were left, because they are damaged or this process lacks their key. */
  unreadable: number;
  /** Whether every readable value has the first key now. If not, some process still writes with an older key. */
  isDone: boolean;
}

/** A key is never quoted. */
const checkKey: Check<Buffer> = (value, label) => {
  const text = typeof value === 'string' ? value.trim() : '';
  if (/^[\w+/-]{43}=?$/.test(text)) return Buffer.from(text, 'base64');
  throw new InvalidInputException(
    `${label} must be 32 bytes in base64, as "openssl rand -base64 32" prints them${value === undefined ? ', but is undefined' : ''}.`,
  );
};

const checkKeys = listOf(checkKey);

export const checkKeyList: Check<Buffer[]> = (value, label) =>
  checkKeys(typeof value === 'string' ? value.split(',').filter((each) => each.trim()) : value, label);

const checkShape = shapeOf({ keys: checkKeyList });

export const checkEncryption: Check<Buffer[]> = (value, label) =>
  required(checkShape(value, label).keys, `${label}.keys`);
