import { didYouMean } from '../../core/checks.js';
import { InvalidInputException } from '../../core/exceptions.js';
import { printable } from '../../core/printable.js';
import { type Parameter, plainName, refuseValue } from './parameter.js';
import { TLS_PARAMETERS } from './tls-options.js';

type Reader = (parameter: Parameter, label: string) => unknown;

export const text: Reader = ([, value]) => value;
export const number: Reader = (parameter, label) =>
  /^\d+$/.test(parameter[1]) ? parameter[1] : refuseValue(parameter, 'a whole number', label);
export const json: Reader = (parameter, label) => {
  try {
    return JSON.parse(parameter[1]);
  } catch {
    return refuseValue(parameter, 'valid JSON', label);
  }
};

/** What one engine's URLs can say, beside TLS. */
export interface Vocabulary {
  /** The driver's options that a URL can set: how to read each, and what other drivers call it. */
  options: Record<string, [Reader, ...aliases: string[]]>;
  /** These tune what Queuety sets for itself, or features that it does not use. None bears on safety or on the address. */
  harmless: readonly string[];
  /** The driver's named sets of certificates. */
  tlsProfiles: readonly string[];
}

const TLS_NAMES = new Set(TLS_PARAMETERS.map(plainName));
const SOUNDS_LIKE_TLS = /ssl|tls|cert|crypt|secur|trust|verif|keystore|^(ca|key)$/i;

/**
 * Sorts a URL's parameters into the driver's options and requests for TLS, and refuses the unknown ones. A URL that
 * `isShared` with the app may hold parameters for other programs. Those go to the driver.
 */
export function sortParameters(
  parameters: Parameter[],
  label: string,
  { isShared, vocabulary }: { isShared: boolean; vocabulary: Vocabulary },
): { driver: Record<string, unknown>; tls: Parameter[] } {
  const driver: Record<string, unknown> = {};
  const tls: Parameter[] = [];
  for (const parameter of parameters) {
    const [written, value] = parameter;
    const name = plainName(written);
    const isThis = (other: string): boolean => plainName(other) === name;
    const known = Object.entries(vocabulary.options).find(([option, [, ...aliases]]) =>
      [option, ...aliases].some(isThis),
    );
    const profile =
      name === 'ssl' && vocabulary.tlsProfiles.find((each) => plainName(each) === plainName(value));
    if (known) driver[known[0]] = known[1][0](parameter, label);
    else if (name === 'ssl' && value.trimStart().startsWith('{')) driver.ssl = json(parameter, label);
    else if (profile) driver.ssl = profile;
    else if (TLS_NAMES.has(name)) tls.push(parameter);
    else if (/[?;,][^=]*(ssl|tls)/i.test(value))
      refuseValue(parameter, 'followed by & and not ? or ;', label);
    else if (vocabulary.harmless.some(isThis)) continue;
    else if (isShared && !SOUNDS_LIKE_TLS.test(name)) driver[written] = value;
    else throw unknownParameter(written, 'password' in driver, label, vocabulary);
  }
  return { driver, tls };
}

function unknownParameter(
  name: string,
  followsPassword: boolean,
  label: string,
  { options, harmless }: Vocabulary,
): InvalidInputException {
  const known = [...TLS_PARAMETERS, ...Object.keys(options), ...harmless];
  return new InvalidInputException(
    // After a bare & in a password, the name is the rest of that password.
    followsPassword
      ? `${label} has a parameter after "password" that Queuety does not support. Write a & in a password as %26.`
      : `${label} has the parameter "${printable(name.slice(0, 60))}", which Queuety does not support.` +
          didYouMean(name, known),
  );
}
