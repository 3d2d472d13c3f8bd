package worker_test

import (
	"net/http"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

func TestConnectorsOutliveTheDeletionOfTheWorkersTopic(t *testing.T) {
	t.Parallel()
	group, shop := newGroup(t), newShop(t)
	first, second := startWorker(t, group), startWorker(t, group)
	first.run(t, shop.Name, shop.Connector())

	stack.SharedKafka(t).DeleteTopics(t, "__walpost-worker."+group["group.id"])
	first.AwaitLog(t, "restored the workers' topic")
	second.AwaitLog(t, "restored the workers' topic")
	second.want(t, http.StatusOK, "PATCH", "/connectors/"+shop.Name+"/config", props{"snapshot.max.threads": "3"})
	first.awaitText(t, "/connectors/"+shop.Name+"/config", `"snapshot.max.threads":"3"`)
	first.Stop(t)
	second.Stop(t)

	shop.order(t, 2)
	startWorker(t, group).await(t, shop.Name, "RUNNING RUNNING")
	shop.wantOrders(t, 1, 2)
}
