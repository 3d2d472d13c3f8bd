package kafka

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/walpost/walpost/internal/retry"
)

// AwaitCoordinator waits a while for a group to have a coordinator. A new cluster creates its log of groups when it is
// first asked for one, and franz-go fails a DescribeGroups meanwhile. Any other error is left to the caller's request.
func AwaitCoordinator(ctx context.Context, client *kgo.Client, group string) {
	const limit = 30 * time.Second
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	admin, backoff := kadm.NewClient(client), retry.Backoff{Max: time.Second}
	for Transient(admin.FindGroupCoordinators(ctx, group).Error()) {
		if !backoff.Wait(ctx) {
			return
		}
	}
}
