import { type Check, type Checked, checkObject, shapeOf } from '../core/checks.js';
import { InvalidInputException } from '../core/exceptions.js';

/**
 * For the filter of a call that changes jobs. A field that is lost on the way widens the filter: for a user who has no
 * address, `cancelAll({ handler, search: user.email })` would cancel the jobs of all users.
 */
export function strictFilterOf<Shape extends Record<string, Check<unknown>>>(
  shape: Shape,
): Check<Checked<Shape>> {
  const checkShape = shapeOf(shape);
  return (value, label) => {
    const given = checkObject(value, label);
    // A promise that was not awaited, a Map or a Date has no fields, and so would match every job.
    const kind = Object.prototype.toString.call(given).slice('[object '.length, -1);
    if (kind !== 'Object')
      throw new InvalidInputException(`${label} takes an object with a filter's fields, but got: ${kind}.`);
    const filter = { ...given };
    // A class may have its fields as getters, which a copy leaves out.
    for (const field of Object.keys(shape).filter((name) => name in given)) {
      if ((filter[field] = given[field]) !== undefined) continue;
      throw new InvalidInputException(
        `${label}.${field} is undefined, so no job was changed. This call needs a filter whose fields all have values. To match any value, leave the field out.`,
      );
    }
    return checkShape(filter, label);
  };
}
