import { InvalidInputException } from '../../core/exceptions.js';
import { readSwitch } from '../server/parameter.js';
import { parseTypeOrmUrl, parseUrl, type ServerKind } from '../server/server-options.js';
import { json, number, sortParameters, text, type Vocabulary } from '../server/url-parameters.js';

const OPTIONS: Vocabulary['options'] = {
  host: [text],
  port: [number],
  socketPath: [text, 'socket', 'unixSocket'],
  localAddress: [text],
  database: [text],
  user: [text, 'username'],
  password: [text, 'password1'],
  password2: [text],
  password3: [text],
  allowPublicKeyRetrieval: [readSwitch, 'getServerPublicKey'],
  serverPublicKey: [text],
  enableCleartextPlugin: [readSwitch, 'allowCleartextPasswords'],
  insecureAuth: [readSwitch],
  compress: [readSwitch, 'useCompression'],
  disableEval: [readSwitch],
  connectAttributes: [json],
  connectionLimit: [number, 'pool', 'poolSize', 'maxPoolSize', 'maximumPoolSize', 'maxConnections'],
  idleTimeout: [number],
  maxIdle: [number],
};

const HARMLESS = [
  // Text, times and the shape of rows.
  'charset charsetNumber collation encoding characterEncoding characterSetResults connectionCollation useUnicode',
  'binaryPrefix timezone serverTimezone connectionTimeZone loc parseTime dateStrings useLegacyDatetimeCode',
  'useJDBCCompliantTimezoneShift zeroDateTimeBehavior tinyInt1isBit supportBigNumbers bigNumberStrings',
  'decimalNumbers jsonStrings typeCast nestTables rowsAsArray stringifyObjects',
  // Statements and the session.
  'multipleStatements multiStatements allowMultiQueries namedPlaceholders interpolateParams noBackslashEscapes',
  'rewriteBatchedStatements useServerPrepStmts cachePrepStmts prepStmtCacheSize prepStmtCacheSqlLimit pipelining',
  'maxPreparedStatements statementCacheSize statementCacheCapacity preparedStatements maxAllowedPacket flags',
  'clientFoundRows autocommit sqlMode strict localInfile allowNativePasswords authPlugin',
  // Timeouts, reconnecting and waiting for the pool.
  'timeout connectTimeout connectionTimeout socketTimeout readTimeout writeTimeout acquireTimeout poolTimeout',
  'checkoutTimeout waitTimeout reconnect autoReconnect enableKeepAlive keepAliveInitialDelay tcpKeepAlive',
  'waitForConnections queueLimit resetOnRelease gracefulEnd minPoolSize poolRecycle poolPrePing',
  'maxConnectionLifetime maxIdleConnectionLifetime',
  // Labels and logs.
  'serverVersion schema applicationName programName debug trace',
].flatMap((names) => names.split(' '));

/** Options go under mysql2's names. */
export const MYSQL: ServerKind = {
  exampleUrl: 'mysql://user:password@host:3306/database',
  vocabulary: { options: OPTIONS, harmless: HARMLESS, tlsProfiles: ['Amazon RDS'] },
  sourcesOf({ fields, url, extra: { uri, ...extra }, outerSsl }, label) {
    const inUri = uri ? parseUrl(MYSQL, uri as string, label, { isShared: true }) : undefined;
    const inUrl = url ? parseTypeOrmUrl(MYSQL, url, label) : undefined;
    // Of the two, mysql2 reads only the parameters of `uri`, so those come last and win.
    const parameters = [inUrl, inUri].flatMap((each) => each?.parameters ?? []);
    const { driver, tls } = sortParameters(parameters, label, {
      isShared: true,
      vocabulary: MYSQL.vocabulary,
    });
    // mysql2 takes the URI's `ssl` if the option is off in any way, even with `false`.
    const { ssl } = { ssl: outerSsl || fields.ssl, ...extra };
    const chosen = { ssl: ssl || driver.ssl || false };
    return { sources: [inUri?.address, driver, fields, inUrl?.address, extra, chosen], parameters: tls };
  },
  check({ database }, label) {
    if (!database)
      throw new InvalidInputException(`${label} names no database, as in mysql://user@host:3306/database.`);
  },
};
