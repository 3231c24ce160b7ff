import { resolve } from 'node:path';
import ts from 'typescript';

/** Those of a new Nest project. With no `paths`, `queuety` is the built package, as a user's compiler sees it. */
const OPTIONS: ts.CompilerOptions = {
  target: ts.ScriptTarget.ES2023,
  module: ts.ModuleKind.NodeNext,
  types: ['node'],
  strict: true,
  isolatedModules: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
  skipLibCheck: true,
  noEmit: true,
};

/** Makes a program of files that exist only in memory, by their names without the extension. */
export function compile(sources: Record<string, string>) {
  const pathOf = (name: string) => resolve('test/types/in-memory', `${name}.ts`);
  const files = new Map(Object.entries(sources).map(([name, code]) => [pathOf(name), code]));
  const host = ts.createCompilerHost(OPTIONS);
  host.readFile = (path) => files.get(resolve(path)) ?? ts.sys.readFile(path);
  host.fileExists = (path) => files.has(resolve(path)) || ts.sys.fileExists(path);
  host.directoryExists = undefined;
  const program = ts.createProgram([...files.keys()], OPTIONS, host);

  function errorsIn(name: string): string[] {
    const file = program.getSourceFile(pathOf(name));
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(
      ({ messageText }) => ts.flattenDiagnosticMessageText(messageText, '\n'),
    );
  }
  return { errorsIn, instantiations: () => program.getInstantiationCount() };
}
