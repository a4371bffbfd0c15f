CREATE SCHEMA truesync;
CREATE TABLE truesync.chunk_texts (
    source_id text NOT NULL COLLATE pg_catalog."C",
    external_id text NOT NULL COLLATE pg_catalog."C",
    "position" integer NOT NULL,
    start_offset integer NOT NULL,
    end_offset integer NOT NULL,
    digest bytea NOT NULL,
    text text NOT NULL
);
CREATE TABLE truesync.documents (
    source_id text NOT NULL COLLATE pg_catalog."C",
    external_id text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    generation bigint NOT NULL,
    title text NOT NULL,
    revision text NOT NULL,
    provider_revision text,
    content_digest text NOT NULL,
    updated_at timestamp with time zone,
    source_url text,
    acl jsonb NOT NULL,
    metadata jsonb NOT NULL,
    body text NOT NULL
);
ALTER TABLE ONLY truesync.documents ALTER COLUMN body SET COMPRESSION lz4;
CREATE TABLE truesync.models (
    id bigint NOT NULL,
    name text NOT NULL,
    dimensions bigint NOT NULL,
    active boolean NOT NULL
);
CREATE TABLE truesync.vectors (
    digest bytea CONSTRAINT next_vectors_digest_not_null NOT NULL,
    embedding public.vector(2) CONSTRAINT next_vectors_embedding_not_null NOT NULL
);
CREATE VIEW truesync.chunks AS
 SELECT chunk_texts.source_id,
    chunk_texts.external_id,
    chunk_texts."position",
    chunk_texts.text,
    chunk_texts.start_offset,
    chunk_texts.end_offset,
    documents.acl,
    vectors.embedding,
    ( SELECT models.name
           FROM truesync.models
          WHERE models.active) AS model
   FROM ((truesync.chunk_texts
     JOIN truesync.documents USING (source_id, external_id))
     LEFT JOIN truesync.vectors USING (digest));
CREATE TABLE truesync.deletions (
    source_id text NOT NULL COLLATE pg_catalog."C",
    external_id text NOT NULL COLLATE pg_catalog."C",
    generation bigint NOT NULL,
    reason text NOT NULL,
    deleted_at timestamp with time zone NOT NULL
);
CREATE TABLE truesync.failures (
    source_id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    subject text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL,
    generation bigint NOT NULL,
    failed_at timestamp with time zone NOT NULL
);
CREATE TABLE truesync.format (
    version integer NOT NULL
);
CREATE TABLE truesync.hints (
    source_id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    arrival bigint NOT NULL,
    version bigint NOT NULL,
    content text NOT NULL
);
CREATE TABLE truesync.loose (
    source_id text NOT NULL COLLATE pg_catalog."C",
    generation bigint NOT NULL,
    digest bytea NOT NULL
);
CREATE TABLE truesync.manifest (
    source_id text NOT NULL COLLATE pg_catalog."C",
    number bigint NOT NULL,
    token bytea,
    fingerprint bytea,
    external_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE truesync.marks (
    source_id text NOT NULL COLLATE pg_catalog."C",
    step text NOT NULL COLLATE pg_catalog."C",
    version bytea NOT NULL,
    generation bigint NOT NULL,
    number bigint NOT NULL
);
CREATE TABLE truesync.receipts (
    source_id text NOT NULL COLLATE pg_catalog."C",
    external_id text NOT NULL COLLATE pg_catalog."C",
    step text NOT NULL COLLATE pg_catalog."C",
    version bytea NOT NULL,
    input bytea NOT NULL,
    result bytea NOT NULL,
    output_version text,
    output text
);
CREATE VIEW truesync.outputs AS
 SELECT receipts.source_id,
    receipts.external_id,
    receipts.step,
    receipts.output_version AS version,
    receipts.output,
    documents.acl
   FROM (truesync.receipts
     JOIN truesync.documents USING (source_id, external_id))
  WHERE (receipts.output IS NOT NULL);
CREATE TABLE truesync.sources (
    source_id text NOT NULL COLLATE pg_catalog."C",
    generation bigint NOT NULL,
    state text,
    seen bytea
);
CREATE TABLE truesync.verdicts (
    source_id text NOT NULL COLLATE pg_catalog."C",
    token bytea NOT NULL,
    reason text,
    subject text
);
INSERT INTO truesync.chunk_texts VALUES ('held', 'a', 0, 0, 5, '\x237288a9e97f194b776cc24eed65462b', 'Kept.');
INSERT INTO truesync.chunk_texts VALUES ('wiki', 'shipping', 0, 0, 5, '\xcbd9f1e5ea8991b840e4d68a8a1efabc', 'Free.');
INSERT INTO truesync.chunk_texts VALUES ('wiki', '007', 0, 0, 26, '\x5cfcdbd1369c2ad822454dc25cdb0348', '# Refunds

Within 30 days.');
INSERT INTO truesync.chunk_texts VALUES ('wiki', '007', 1, 28, 61, '\x053ab034a1f7c782099e8a635eb5975f', 'After that, ask the support team.');
INSERT INTO truesync.deletions VALUES ('wiki', 'old', 2, 'absent_from_complete_snapshot', '2027-01-06 07:00:27.967904+00');
INSERT INTO truesync.documents VALUES ('held', 'a', 0, 1, '', '237288a9e97f194b776cc24eed65462b63df5b7ce41c9d14a24cbde525c41004', NULL, '237288a9e97f194b776cc24eed65462b63df5b7ce41c9d14a24cbde525c41004', NULL, NULL, '{"principals": [], "visibility": "connector_scope"}', '{}', 'Kept.');
INSERT INTO truesync.documents VALUES ('wiki', 'shipping', 2, 1, '', 'cbd9f1e5ea8991b840e4d68a8a1efabcc9683b3da16744a35c825f06a8e80bb7', NULL, 'cbd9f1e5ea8991b840e4d68a8a1efabcc9683b3da16744a35c825f06a8e80bb7', NULL, NULL, '{"principals": [], "visibility": "public"}', '{}', 'Free.');
INSERT INTO truesync.documents VALUES ('wiki', '007', 0, 2, 'Café', 'r2', NULL, '9d306f9eaef92a5fe129c22bd7008388ae935dfd75418d68dad4b620d5e7f90f', '2026-01-31 09:30:00.25+00', 'https://example.com/007', '{"principals": [{"kind": "group", "identifier": "eng"}], "visibility": "restricted"}', '{"views": 9007199254740993}', '# Refunds

Within 30 days.

After that, ask the support team.');
INSERT INTO truesync.failures VALUES ('wiki', 'document', 'no-body', 'it has no body or text or content (its fields: id); add one, or name the right field with --body-field', 2, '2027-01-06 07:00:27.967904+00');
INSERT INTO truesync.format VALUES (1);
INSERT INTO truesync.hints VALUES ('held', 'ea3fcfd3bb1a976822acb3bada8c6bfc', 1028653057, 1, '{"deleted":false,"external_id":"a","provider":"webhook","revision":null}');
INSERT INTO truesync.manifest VALUES ('held', 0, '\xd62984985094b89545c648a0196faeb1', '\x74b239f8bbdee363cbc1cea658de253a7b071427bbff01a5a7361497dbdde7f3', 'a');
INSERT INTO truesync.manifest VALUES ('wiki', 2, '\x28dda903c5e9cb4588f0e7326fca4fbc', '\x89ee0468236a9df4e036d695450518b738a84f9dd1380a64602800b27817ceaf', 'shipping');
INSERT INTO truesync.manifest VALUES ('wiki', 0, '\xa9d4047b0ff559c42ae122adb7b9cdc3', '\xb4a54b5bca0e5d88f5d08f3fb7936f2a9da35247fd329abce035d86e4fd28ccd', '007');
INSERT INTO truesync.marks VALUES ('held', 'chunks', '\xfec5f2faa2866d208bc6eb655edf6eab', 1, 0);
INSERT INTO truesync.marks VALUES ('held', 'embeddings', '\x9feb15970d30ede40a16c55983afe2b8', 1, 0);
INSERT INTO truesync.marks VALUES ('held', 'note', '\x24b19791db4d7c364974a7b6169b5e24', 1, 0);
INSERT INTO truesync.marks VALUES ('wiki', 'chunks', '\xfec5f2faa2866d208bc6eb655edf6eab', 2, 0);
INSERT INTO truesync.marks VALUES ('wiki', 'embeddings', '\x9feb15970d30ede40a16c55983afe2b8', 2, 0);
INSERT INTO truesync.marks VALUES ('wiki', 'note', '\x24b19791db4d7c364974a7b6169b5e24', 2, 0);
INSERT INTO truesync.models VALUES (2787056711863950871, 'two-numbers', 2, true);
INSERT INTO truesync.receipts VALUES ('held', 'a', 'chunks', '\x148ff28703fe73b2e7f1bac155defb8e', '\xd2ee44ebdd558c62470c7ddeca803d11', '\x38d1b35520ec8d07519fcbf1f1b3a1fe', NULL, NULL);
INSERT INTO truesync.receipts VALUES ('wiki', 'shipping', 'chunks', '\x148ff28703fe73b2e7f1bac155defb8e', '\x6adb2653a163826f621f244f7c4de901', '\xfe4bd0946a8ca070d7ccbc07dcbd9da8', NULL, NULL);
INSERT INTO truesync.receipts VALUES ('held', 'a', 'embeddings', '\xd1efcfbcaa28ec4b0f724c58dac3de58', '\x38d1b35520ec8d07519fcbf1f1b3a1fe', '\x00000000000000000000000000000000', NULL, NULL);
INSERT INTO truesync.receipts VALUES ('wiki', 'shipping', 'embeddings', '\xd1efcfbcaa28ec4b0f724c58dac3de58', '\xfe4bd0946a8ca070d7ccbc07dcbd9da8', '\x00000000000000000000000000000000', NULL, NULL);
INSERT INTO truesync.receipts VALUES ('held', 'a', 'note', '\xd63bd9a826af91c1fea371965a64e11e', '\xd2ee44ebdd558c62470c7ddeca803d11', '\x816d6e47cceb5a64e3b808e9eb6ee631', '1', 'noted');
INSERT INTO truesync.receipts VALUES ('wiki', 'shipping', 'note', '\xd63bd9a826af91c1fea371965a64e11e', '\x6adb2653a163826f621f244f7c4de901', '\x816d6e47cceb5a64e3b808e9eb6ee631', '1', 'noted');
INSERT INTO truesync.receipts VALUES ('wiki', '007', 'chunks', '\x148ff28703fe73b2e7f1bac155defb8e', '\x3cedfb24d8df39c0b62575b725d6d1bc', '\x0863c6b2d4d71e3e8ecf4ca6ef964919', NULL, NULL);
INSERT INTO truesync.receipts VALUES ('wiki', '007', 'embeddings', '\xd1efcfbcaa28ec4b0f724c58dac3de58', '\x0863c6b2d4d71e3e8ecf4ca6ef964919', '\x00000000000000000000000000000000', NULL, NULL);
INSERT INTO truesync.receipts VALUES ('wiki', '007', 'note', '\xd63bd9a826af91c1fea371965a64e11e', '\xcb717be05c6b1795bea37981ada04bba', '\x816d6e47cceb5a64e3b808e9eb6ee631', '1', 'noted');
INSERT INTO truesync.sources VALUES ('removed', 2, NULL, NULL);
INSERT INTO truesync.sources VALUES ('held', 3, '{"position":{"source_id":"held","configuration_fingerprint":"v1:3625fbb75a1816696cc3ca83d10f4f6ce7c2dbd6384a31745675e9432a9fd791","cursor":null,"checkpoint":null,"active_mode":null,"generation":3},"scope":{"kind":"records"},"pinned_location":null,"last_location":null,"salt":[44,45,209,61,7,157,50,69,225,83,245,140,13,63,40,30],"edition":"","next_row":1,"documents":1,"snapshot_owed":true,"open_snapshot":null,"stalls":0,"baseline":{"next_row":1,"documents":1},"loss_window":null,"held":1,"last_listing":"2027-01-06T07:00:27.344432453Z","last_snapshot":null,"last_success":"2027-01-06T07:00:27.30727384Z","last_error":"false exited with code 1; sync again to see what it says","writer":14618102730979191299}', NULL);
INSERT INTO truesync.sources VALUES ('wiki', 2, '{"position":{"source_id":"wiki","configuration_fingerprint":"v1:3625fbb75a1816696cc3ca83d10f4f6ce7c2dbd6384a31745675e9432a9fd791","cursor":"page-2","checkpoint":null,"active_mode":null,"generation":2},"scope":{"kind":"records"},"pinned_location":null,"last_location":null,"salt":[44,45,209,61,7,157,50,69,225,83,245,140,13,63,40,30],"edition":"","next_row":3,"documents":2,"snapshot_owed":false,"open_snapshot":null,"stalls":0,"baseline":null,"loss_window":null,"held":0,"last_listing":"2027-01-06T07:00:27.963062707Z","last_snapshot":"2027-01-06T07:00:27.967903848Z","last_success":"2027-01-06T07:00:27.96790457Z","last_error":null,"writer":9231616221475980306}', NULL);
INSERT INTO truesync.vectors VALUES ('\x237288a9e97f194b776cc24eed65462b', '[5,0.5]');
INSERT INTO truesync.vectors VALUES ('\xcbd9f1e5ea8991b840e4d68a8a1efabc', '[5,0.5]');
INSERT INTO truesync.vectors VALUES ('\x5cfcdbd1369c2ad822454dc25cdb0348', '[26,0.5]');
INSERT INTO truesync.vectors VALUES ('\x053ab034a1f7c782099e8a635eb5975f', '[33,0.5]');
ALTER TABLE ONLY truesync.chunk_texts
    ADD CONSTRAINT chunk_texts_pkey PRIMARY KEY (source_id, external_id, "position");
ALTER TABLE ONLY truesync.deletions
    ADD CONSTRAINT deletions_pkey PRIMARY KEY (source_id, external_id);
ALTER TABLE ONLY truesync.documents
    ADD CONSTRAINT documents_pkey PRIMARY KEY (source_id, external_id);
ALTER TABLE ONLY truesync.failures
    ADD CONSTRAINT failures_pkey PRIMARY KEY (source_id, kind, subject);
ALTER TABLE ONLY truesync.hints
    ADD CONSTRAINT hints_pkey PRIMARY KEY (source_id, key);
ALTER TABLE ONLY truesync.manifest
    ADD CONSTRAINT manifest_pkey PRIMARY KEY (source_id, number);
ALTER TABLE ONLY truesync.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (source_id, step);
ALTER TABLE ONLY truesync.models
    ADD CONSTRAINT models_active_key UNIQUE (active);
ALTER TABLE ONLY truesync.models
    ADD CONSTRAINT models_pkey PRIMARY KEY (id);
ALTER TABLE ONLY truesync.vectors
    ADD CONSTRAINT next_vectors_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY truesync.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (source_id, external_id, step);
ALTER TABLE ONLY truesync.sources
    ADD CONSTRAINT sources_pkey PRIMARY KEY (source_id);
ALTER TABLE ONLY truesync.verdicts
    ADD CONSTRAINT verdicts_pkey PRIMARY KEY (source_id, token);
CREATE INDEX chunk_texts_by_digest ON truesync.chunk_texts USING btree (digest);
CREATE INDEX deletions_by_generation ON truesync.deletions USING btree (source_id, generation, external_id) WHERE (generation > 0);
CREATE INDEX documents_by_generation ON truesync.documents USING btree (source_id, generation, number) WHERE (generation > 0);
CREATE INDEX loose_by_generation ON truesync.loose USING btree (source_id, generation);
