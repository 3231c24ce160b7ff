import { literal } from './quoting.js';

// Supabase grants its roles every new table, and serves the schema `public` to them over HTTP. The functions here take
// the tables' qualified names.

const API_ROLES = "'anon', 'authenticated', 'service_role'";

export function revokeFromApiRoles(tables: readonly string[]): string {
  return `DO ${literal(`DECLARE api regrole; BEGIN
  FOR api IN SELECT oid FROM pg_roles WHERE rolname IN (${API_ROLES}) AND rolname <> current_user LOOP
    EXECUTE ${literal(`REVOKE ALL ON ${tables.join(', ')} FROM `)} || api;
  END LOOP;
END`)}`;
}

/**
 * A restore or a `GRANT ON ALL TABLES` undoes a REVOKE, but not a policy. This policy lets every other role through, so
 * grants alone decide who shares the queue. It has the roles' names as text, so a dump restores where they do not exist.
 * A table that already has row security keeps its own policies, which this one would widen.
 */
export function hideRowsFromApiRoles(tables: readonly string[]): string {
  return `DO ${literal(`DECLARE own regclass; BEGIN
  FOR own IN SELECT oid FROM pg_class
    WHERE oid = ANY (ARRAY[${tables.map(literal).join(', ')}]::regclass[]) AND NOT relrowsecurity
  LOOP
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', own);
    EXECUTE format('DROP POLICY IF EXISTS not_for_api_roles ON %s', own);
    EXECUTE format(${literal(`CREATE POLICY not_for_api_roles ON %s USING (current_user NOT IN (${API_ROLES}))`)}, own);
  END LOOP;
END`)}`;
}
