// Package parity holds the tests that compare walpost's records with Debezium's, byte for byte.
//
// Each scenario is a database, a connector configuration and some changes. Its records from Debezium are kept in
// testdata/debezium, and each way in which walpost's differ from them in testdata/differences.
// For transforms, the connectors that a file of testdata/chains lists all read one script's changes.
//
//	go test ./integration/parity                        everyday scenarios against Debezium, the others against its kept records
//	go test -tags parity ./integration/parity           all against Debezium, with PostGIS, pgvector and random values
//	go test -tags parity ./integration/parity -update   the same, and writes both folders anew
//
// A difference must also have a reason in reasons_test.go, which names its row in docs/compatibility.md.
package parity
