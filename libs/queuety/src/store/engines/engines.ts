import type { Dialect } from '../../db/driver.js';
import { MYSQL } from './mysql.js';
import { POSTGRES } from './postgres.js';
import { SQLITE } from './sqlite.js';
import type { EngineStatements } from './statements.js';

const ENGINES = { postgres: POSTGRES, mysql: MYSQL, sqlite: SQLITE };

export const statementsOf = ({ engine }: Dialect): EngineStatements => ENGINES[engine];
