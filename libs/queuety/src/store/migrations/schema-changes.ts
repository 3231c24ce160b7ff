import type { ColumnKind, Dialect } from '../../db/driver.js';

/** Spells a migration's statements. Released migrations use it, so what a method returns must keep its meaning. */
export class SchemaChanges {
  constructor(
    readonly dialect: Dialect,
    readonly prefix: string,
  ) {}

  readonly table = (name: string): string => `\`${this.prefix}${name}\``;

  readonly type = (kind: ColumnKind): string => {
    const { type, precision, length = precision } = this.dialect.columnTypes[kind];
    return length ? `${type}(${length})` : type;
  };

  createTable(table: string, columns: string[], indexes: Record<string, string> = {}): string[] {
    return this.dialect.createTable(this.prefix + table, columns, indexes);
  }

  /** An index is named after its table, so `indexes` must have all of the table's, each with its columns. */
  renameTable(from: string, to: string, indexes: Record<string, string>): string[] {
    return this.dialect.renameTable(this.prefix + from, this.prefix + to, indexes);
  }

  dropTable(table: string): string {
    return `DROP TABLE IF EXISTS ${this.table(table)}`;
  }

  addColumn(table: string, column: string, kind: ColumnKind, constraints: string): string {
    return `ALTER TABLE ${this.table(table)} ADD COLUMN ${column} ${this.type(kind)} ${constraints}`;
  }

  renameColumns(table: string, names: Record<string, string>): string[] {
    return Object.entries(names).map(
      ([from, to]) => `ALTER TABLE ${this.table(table)} RENAME COLUMN ${from} TO ${to}`,
    );
  }

  dropColumns(table: string, columns: string[]): string[] {
    return columns.map((column) => `ALTER TABLE ${this.table(table)} DROP COLUMN ${column}`);
  }

  addIndex(table: string, name: string, columns: string, condition?: string): string {
    return this.dialect.addIndex(this.prefix + table, name, columns, condition);
  }

  dropIndex(table: string, name: string): string {
    return this.dialect.dropIndex(this.prefix + table, name);
  }
}
