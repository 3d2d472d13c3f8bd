CREATE EXTENSION citext;
CREATE EXTENSION ltree;
CREATE EXTENSION hstore;
CREATE EXTENSION isn;

CREATE TYPE mood AS ENUM ('sad', 'ok', 'very "happy"', 'a,b');
ALTER TYPE mood ADD VALUE 'meh' BEFORE 'ok';
CREATE TYPE pair AS (n int, s text);
CREATE TYPE floatrange AS RANGE (subtype = float8);

CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN needed AS int NOT NULL DEFAULT 7;
CREATE DOMAIN price AS numeric(8,3);
CREATE DOMAIN list_price AS price;
CREATE DOMAIN code AS varchar(5);
CREATE DOMAIN moment AS timestamp(3);
CREATE DOMAIN zoned AS timestamptz(2);
CREATE DOMAIN flags AS bit(3);
CREATE DOMAIN feeling AS mood;
CREATE DOMAIN document AS jsonb;
CREATE DOMAIN integers AS int[];
CREATE DOMAIN amount AS numeric;
