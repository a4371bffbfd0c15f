-- One line for each relation, column, index, constraint, type, function, policy and trigger in the schema.
WITH relations AS (SELECT * FROM pg_class WHERE relnamespace = 'truesync'::regnamespace)
SELECT concat_ws('|', 'relation', relname, relkind, relowner::regrole, relacl, reloptions, relreplident, relrowsecurity,
    pg_get_indexdef(oid), pg_get_viewdef(oid), obj_description(oid, 'pg_class'))
FROM relations
UNION ALL
SELECT concat_ws('|', 'column', relname, attname, attnum, format_type(atttypid, atttypmod), attnotnull,
    attcollation::regcollation, attstorage, attcompression, attacl, pg_get_expr(adbin, adrelid))
FROM relations r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
UNION ALL
SELECT concat_ws('|', 'constraint', conrelid::regclass, conname, pg_get_constraintdef(oid))
FROM pg_constraint WHERE connamespace = 'truesync'::regnamespace
UNION ALL
SELECT concat_ws('|', 'type', typname) FROM pg_type WHERE typnamespace = 'truesync'::regnamespace
UNION ALL
SELECT concat_ws('|', 'function', proowner::regrole, proacl, pg_get_functiondef(oid))
FROM pg_proc WHERE pronamespace = 'truesync'::regnamespace
UNION ALL
SELECT concat_ws('|', 'policy', tablename, policyname, qual) FROM pg_policies WHERE schemaname = 'truesync'
UNION ALL
SELECT concat_ws('|', 'trigger', pg_get_triggerdef(t.oid)) FROM pg_trigger t JOIN relations r ON r.oid = tgrelid
