name: shop
kafka:
  bootstrap.servers: kafka:9092
source:
  database.hostname: source
  database.port: 5432
  database.user: cdc_reader
  database.password: ${env:SOURCE_PASSWORD}
  database.dbname: shop
  topic.prefix: shop
  slot.name: shop
  publication.name: shop
  publication.autocreate.mode: disabled
  table.include.list: public.customers,public.orders
  signal.data.collection: public.signals
  topic.creation.default.partitions: 3
  topic.creation.default.replication.factor: 1
sinks:
  - name: replica
    connection.url: postgres://cdc_writer@target:5432/replica
    connection.password: ${env:TARGET_PASSWORD}
