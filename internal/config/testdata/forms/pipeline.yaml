name: shop
kafka:
  bootstrap.servers: [one:9092, two:9092]
source:
  database:
    hostname: db
    port: 6432
    user: cdc
    password: 'pä55:#wörd'
    dbname: shop
    sslmode: disable
  table.include.list:
    - public\.orders
    - public\.items_\d{1,3}
  topic.prefix: shop
  snapshot.mode: no_data
  decimal.handling.mode: string
  skipped.operations: u,d
  tombstones.on.delete: false
sinks:
  - name: replica
    connection.url: postgres://app@replica/shop
