import { InvalidInputException } from '../../core/exceptions.js';
import { printable } from '../../core/printable.js';

/** One parameter of a URL, as it was written. */
export type Parameter = [name: string, value: string];

/** Makes `ssl-mode`, `ssl_mode` and `sslMode` the same. */
export function plainName(name: string): string {
  return name.toLowerCase().replace(/[\s_-]/g, '');
}

/** The value is never quoted, because it may hold a password or a key. */
export function refuseValue([name]: Parameter, expected: string, label: string): never {
  throw new InvalidInputException(`${label}: the parameter "${printable(name)}" must be ${expected}.`);
}

/** A name with no value, as in `?ssl`, is on. */
export function asSwitch(value: string): boolean | undefined {
  if (/^(true|1|yes|on|)$/i.test(value)) return true;
  return /^(false|0|no|off)$/i.test(value) ? false : undefined;
}

export function readSwitch(parameter: Parameter, label: string): boolean {
  return asSwitch(parameter[1]) ?? refuseValue(parameter, 'true or false', label);
}
