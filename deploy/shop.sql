CREATE TABLE orders (id integer PRIMARY KEY, item text NOT NULL);
INSERT INTO orders SELECT n, 'item ' || n FROM generate_series(1, 20) AS n;
