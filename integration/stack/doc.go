// Package stack runs real PostgreSQL, Apache Kafka, Kafka Connect with Debezium, a schema registry and the walpost
// binary on loopback, without containers, for the tests, the demo and the benchmark.
//
// A test package calls [Main] from TestMain. Its tests then take a database of their own on the shared PostgreSQL
// ([NewDatabase]) and use that database's name as slot name and topic prefix:
//
//	db := stack.NewDatabase(t)
//	db.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY)")
//	kafka := stack.SharedKafka(t)
//	walpost := stack.StartWalpost(t, "connect", stack.ConnectorFile(t, db.Name, db.Connector(), kafka.Properties()))
//	walpost.AwaitLog(t, "msg=streaming")
//	db.Exec(t, "INSERT INTO orders VALUES (1)")
//	records := kafka.Read(t, db.Name+".public.orders", 1)
//
// Shared servers start when first asked for. A test that stops or reconfigures a server starts its own with
// [StartPostgres], [StartKafka] or [StartConnect], or puts a [Proxy] before a shared one. Programs use the same
// functions through [Program]. Whatever is started ends with the [T] that started it, and on Linux also with the process.
//
// The environment can choose the servers:
//
//	WALPOST_TEST_POSTGRES, WALPOST_TEST_KAFKA,   host:port of a running server to share
//	WALPOST_TEST_CONNECT, WALPOST_TEST_REGISTRY
//	WALPOST_TEST_POSTGRES_VERSION                the major version to start; otherwise the newest that can be had
//	WALPOST_TEST_BINARY                          a walpost binary to use instead of building one
//	CI                                           when set, missing Java or Maven is an error
package stack
