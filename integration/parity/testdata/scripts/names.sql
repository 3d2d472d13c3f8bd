CREATE SCHEMA "Sales-EU";
CREATE TABLE "Sales-EU"."Order.Items" ("line no" int PRIMARY KEY, "1st" int, "a.b" int, snake_case int, "größe€😀" int, "tab	bed" int, "$x" int);
CREATE TABLE "2 wörds" (id int PRIMARY KEY);
INSERT INTO "Sales-EU"."Order.Items" VALUES (1, 2, 3, 4, 5, 6, 7);
INSERT INTO "2 wörds" VALUES (1)

UPDATE "Sales-EU"."Order.Items" SET "line no" = 2;
INSERT INTO "2 wörds" VALUES (2)
