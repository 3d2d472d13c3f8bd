package publish

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/walpost/walpost/internal/finding"
	"github.com/walpost/walpost/internal/kafka"
)

// CheckTransactions finds what would make [Publisher.Fence] fail, and fences nobody.
func (p *Publisher) CheckTransactions(ctx context.Context) finding.List {
	if found := p.checkBrokerSettings(ctx); len(found) > 0 {
		return found
	}
	const patience = 20 * time.Second // A new cluster first has to make its transaction log.
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// A broker demands Write before it looks at the producer, and no producer has this id.
	request := kmsg.NewPtrEndTxnRequest()
	request.TransactionalID, request.ProducerID = p.id, math.MaxInt64
	response, err := request.RequestWith(ctx, p.client)
	if err == nil {
		if err = kerr.ErrorForCode(response.ErrorCode); !errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
			return nil
		}
	}
	if errors.Is(err, kerr.TransactionalIDAuthorizationFailed) {
		return finding.List{kafka.Refusal(p.Topics.cfg.Kafka, kafka.Resource{Kind: "transactional-id", Name: p.id}, kafka.Write)}
	}
	return finding.List{{
		Severity: finding.Error, Check: finding.Transactions, Property: "bootstrap.servers",
		Problem: "no broker coordinates transactions, which exactly once needs: " + err.Error(),
		Cure:    "on a cluster of fewer than three brokers, lower transaction.state.log.replication.factor and transaction.state.log.min.isr",
	}}
}

// checkBrokerSettings finds nothing where the principal may not read them, which it need not.
func (p *Publisher) checkBrokerSettings(ctx context.Context) (found finding.List) {
	const log = "__transaction_state"
	admin := kadm.NewClient(p.Topics.client)
	brokers, err := admin.ListBrokers(ctx)
	if err != nil || len(brokers) == 0 {
		return nil
	}
	described, err := admin.DescribeBrokerConfigs(ctx, brokers[0].NodeID)
	if err != nil || len(described) == 0 {
		return nil
	}
	settings := map[string]int64{}
	for _, setting := range described[0].Configs {
		if n, err := strconv.ParseInt(setting.MaybeValue(), 10, 64); err == nil {
			settings[setting.Key] = n
		}
	}
	add := func(problem, cure string) {
		found.Add(finding.Finding{Severity: finding.Error, Check: finding.Transactions, Property: "bootstrap.servers", Problem: problem, Cure: cure})
	}
	if most, ok := settings["transaction.max.timeout.ms"]; ok && most < transactionTimeout.Milliseconds() {
		add(fmt.Sprintf("the brokers' transaction.max.timeout.ms is %d", most), fmt.Sprintf("raise it to at least %d", transactionTimeout.Milliseconds()))
	}
	if factor := settings["transaction.state.log.replication.factor"]; factor > int64(len(brokers)) {
		// A log that exists does without the brokers that are down.
		if access, _, err := kafka.Access(ctx, p.Topics.client, []string{log}); err == nil && access[log].Missing {
			add(fmt.Sprintf("the cluster has %s and transaction.state.log.replication.factor=%d, so it cannot begin a transaction", finding.Count(len(brokers), "broker"), factor),
				fmt.Sprintf("set transaction.state.log.replication.factor=%d and transaction.state.log.min.isr=1 on the brokers, and restart them", len(brokers)))
		}
	}
	return found
}
