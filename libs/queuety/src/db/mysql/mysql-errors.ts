import { DatabaseException, RowRefusedException } from '../../core/exceptions.js';
import { missingTable } from '../missing-table.js';
import { hideValues } from '../server/hide-values.js';

interface DriverError {
  message?: string;
  code?: string;
  errno?: number;
  sqlState?: string;
  driverError?: DriverError;
}

// Only the errors in the next three lists prove that nothing was written. Any other may come from a proxy that
// lost the server's answer, as 2013 and 1105 do, or from a commit that got part of the way.

// Deadlock, lock wait timeout, MariaDB's "record has changed", and MySQL's answer to NOWAIT.
const CONFLICTS = [1213, 1205, 1020, 3572];

const ROW_ERRORS = [
  [1022, 1062, 1169, 1586], // duplicate key
  [1048, 1264, 1265, 1292, 1300, 1365, 1366, 1406, 1690, 3140], // a value that does not fit its column
  [1118, 1153, 1301], // too large
  [1216, 1217, 1451, 1452, 3819, 4025], // a foreign key or a CHECK
  [1526, 1643, 1644], // no partition for it, or a trigger's SIGNAL
].flat();

const REJECTIONS = [
  [1044, 1045, 1142, 1143, 1227, 1370, 1698], // access denied
  [1049, 1054, 1146, 1176, 1193, 1305], // no such database, column, table, index, variable or function
  [1064, 1136, 1235, 1364, 1665], // a statement that this server or table cannot take
].flat();

// These quote only accounts, files, tables and columns. Any other message may quote a value.
const QUOTE_ONLY_NAMES = [
  REJECTIONS.filter((errno) => errno !== 1064),
  [1048, 1118, 1153, 1264, 1265, 1406, 1451, 1452, 3819, 4025], // a column or constraint
  [1040, 1129, 1130, 1203, 1226, 1449, 1820, 1862, 3118], // the account and its limits
  [1, 3, 1004, 1005, 1016, 1021, 1026, 1030, 1114, 1180, 1197, 1598, 3675], // a full or failing disk
  [1020, 1034, 1036, 1194, 1195, 1290, 1812, 1932], // a table that is changed, read-only or damaged
].flat();

// These end with the key or column. The server shortens the value before it, so the end is never the value's.
const END_WITH_A_NAME = [1062, 1292, 1366, 1586];
const NAME_AT_END = / for (?:key|column) [\w.`']+(?: at row \d+)?$/;

const ADVICE: Record<string, string> = {
  HANDSHAKE_NO_SSL_SUPPORT: 'TLS was asked for, so Queuety does not connect without it.',
  HANDSHAKE_SSL_ERROR:
    "If the server's certificate is from a private authority, name that with ssl-ca=FILE. " +
    'ssl-mode=REQUIRED encrypts without verifying.',
};

/** Returns a fresh error with no `cause`, because the driver's own carries the whole statement. */
export function fromMysqlError(thrown: unknown, where: string): DatabaseException {
  const error = (thrown as DriverError).driverError ?? (thrown as DriverError);
  const { errno = 0, code } = error;
  const reason = reasonOf(error);
  if (ROW_ERRORS.includes(errno)) return new RowRefusedException(`${where} refused: ${reason}`, code);
  if (code === 'ER_NO_SUCH_TABLE') return missingTable(`${where} refused: ${reason}`, code);
  if (CONFLICTS.includes(errno))
    return new DatabaseException(`${where} refused: ${reason}`, 'conflict', code);
  if (REJECTIONS.includes(errno))
    return new DatabaseException(`${where} refused: ${reason}`, 'refused', code);
  return new DatabaseException(`${where} is unavailable: ${reason}`, 'unavailable', code);
}

function reasonOf({ message, code = '', errno = 0, sqlState }: DriverError): string {
  const text = message || code || 'no reason given';
  const isFromServer = sqlState !== undefined;
  if (!isFromServer) return ADVICE[code] ? `${text}. ${ADVICE[code]}` : text;
  if (QUOTE_ONLY_NAMES.includes(errno)) return text;
  const name = (END_WITH_A_NAME.includes(errno) && NAME_AT_END.exec(text)?.[0]) || '';
  const shown = hideValues(text, name);
  return shown === text ? text : `${shown} (error ${errno})`;
}
