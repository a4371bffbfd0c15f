-- The last part of the migration to format 2.
--
-- The new tables get the owner, the grants and the row visibility of `sources`, so that every role keeps its access.
DO $$ DECLARE template pg_class; table_name text; privilege record; BEGIN
    SELECT * INTO template FROM pg_class WHERE oid = 'truesync.sources'::regclass;
    EXECUTE format('ALTER FUNCTION truesync.is_readable OWNER TO %s', template.relowner::regrole);
    FOREACH table_name IN ARRAY ARRAY['truesync.feed_commits', 'truesync.connector_state', 'truesync.keyword_statistics',
        'truesync.derived_settings', 'truesync.group_members', 'truesync.memberships', 'truesync.target_states',
        'truesync.delivered_documents'] LOOP
        EXECUTE format('ALTER TABLE %s OWNER TO %s', table_name, template.relowner::regrole);
        FOR privilege IN SELECT * FROM aclexplode(template.relacl) LOOP
            EXECUTE format('GRANT %s ON %s TO %s %s', privilege.privilege_type, table_name,
                CASE privilege.grantee WHEN 0 THEN 'PUBLIC' ELSE privilege.grantee::regrole::text END,
                CASE WHEN privilege.is_grantable THEN 'WITH GRANT OPTION' END);
        END LOOP;
        IF template.relrowsecurity AND table_name NOT IN ('truesync.derived_settings', 'truesync.memberships', 'truesync.target_states') THEN
            EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', table_name);
            EXECUTE format('CREATE POLICY visible_sources ON %s USING (source_id IN (SELECT source_id FROM truesync.sources))', table_name);
        END IF;
    END LOOP;
    -- The view then applies the policy of `group_members`. PostgreSQL 14 and earlier have no such option.
    IF template.relrowsecurity AND current_setting('server_version_num')::integer >= 150000 THEN
        ALTER VIEW truesync.memberships SET (security_invoker = true);
    END IF;
END $$;
