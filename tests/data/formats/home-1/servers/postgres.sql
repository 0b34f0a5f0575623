SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA app;
CREATE SCHEMA redotrail_state;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE app.drafts (
    id integer NOT NULL,
    title character varying(10)
);
CREATE TABLE app.items (
    id integer NOT NULL,
    name character varying(10),
    qty integer,
    note character varying(10),
    region character varying(2)
);
CREATE TABLE redotrail_state.format (
    version integer NOT NULL
);
CREATE TABLE redotrail_state.positions (
    replicat text NOT NULL,
    handler text NOT NULL,
    holder text NOT NULL,
    seqno bigint,
    rba bigint,
    "position" text
);
CREATE TABLE redotrail_state.tables (
    relation text NOT NULL,
    catalog text NOT NULL,
    owner text NOT NULL,
    name text NOT NULL,
    change_set text NOT NULL
);
INSERT INTO app.drafts VALUES (1, 'first');
INSERT INTO app.items VALUES (2, 'nut', 20, 'n2', 'US');
INSERT INTO app.items VALUES (1, 'bolt', 11, 'n1', 'EU');
INSERT INTO app.items VALUES (11, 'pin', 11, NULL, 'EU');
INSERT INTO app.items VALUES (12, 'pin', 12, NULL, 'EU');
INSERT INTO app.items VALUES (13, 'pin', 13, NULL, 'EU');
INSERT INTO app.items VALUES (14, 'pin', 14, NULL, 'EU');
INSERT INTO redotrail_state.format VALUES (1);
INSERT INTO redotrail_state.positions VALUES ('RBOTH', 'db', '44611e39c7ffe8e4', 0, 1003, '5244544353504f530100b1bc816a94e6593ba537013742e5eb3efdf8ca9788d363060000fbeb0300fbf003010001020701fbf903000103070401b1bc816a94e6593ba537013742e5eb3e00fbeb030001fbf003fd00d06319c32e0c0005207558');
INSERT INTO redotrail_state.tables VALUES ('"app"."items"', '', 'APP', 'ITEMS', '');
INSERT INTO redotrail_state.tables VALUES ('"app"."drafts"', '', 'APP', 'DRAFTS', '');
ALTER TABLE ONLY app.drafts
    ADD CONSTRAINT drafts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY app.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (id);
ALTER TABLE ONLY redotrail_state.positions
    ADD CONSTRAINT positions_pkey PRIMARY KEY (replicat, handler);
ALTER TABLE ONLY redotrail_state.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (relation);
