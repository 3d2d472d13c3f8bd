name: shop
kafka:
  bootstrap.servers: $KAFKA
source:  # Debezium's properties, unchanged
  database.hostname: 127.0.0.1
  database.port: $PORT
  database.user: postgres
  database.dbname: shop
  topic.prefix: shop
  table.include.list: public.customers,public.products,public.orders
  signal.data.collection: public.signals
  key.converter.schemas.enable: false
  value.converter.schemas.enable: false
sinks:
  - name: replica
    connection.url: postgres://postgres@127.0.0.1:$PORT/replica
    consumer.override.session.timeout.ms: 6000  # the demo is in a hurry
