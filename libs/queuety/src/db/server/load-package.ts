import { DatabaseException } from '../../core/exceptions.js';

/** For the `.catch` of an optional driver's `import()`. Written that way, a bundler accepts that the driver is not installed. */
export function explainMissing(name: string, engine: string): (error: Error) => never {
  return (error) => {
    if (!new RegExp(`^Cannot find (module|package) '${name}'`).test(error.message)) throw error;
    throw new DatabaseException(`${engine} needs the package ${name}. Run: npm install ${name}`, 'refused');
  };
}
