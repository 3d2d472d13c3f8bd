package kafka

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/walpost/walpost/internal/config"
)

// The versions of the Metadata request by which a broker's age shows.
const (
	metadataWithTransactions = 4  // Kafka 0.11, which also brought headers
	metadataWithTopicIDs     = 10 // Kafka 2.8
)

// warnedOfAge has the bootstrap servers of the old clusters that the log has named.
var warnedOfAge sync.Map

// checkVersion names a broker that is older than Kafka 2.8, given the highest Metadata version that it shares with us.
// One that has transactions is let through, since some Kafka-compatible services have those and no topic IDs.
func checkVersion(cfg config.Kafka, log *slog.Logger, metadata int16) error {
	brokers := strings.Join(cfg.Brokers, ",")
	if metadata < metadataWithTransactions {
		return fmt.Errorf("the Kafka cluster at %s has no transactions; walpost needs Kafka 2.8 or later", brokers)
	}
	if metadata >= metadataWithTopicIDs {
		return nil
	}
	if _, warned := warnedOfAge.LoadOrStore(brokers, true); !warned {
		log.Warn("the Kafka cluster at "+brokers+" has no topic IDs, so a topic that was deleted and created again "+
			"is recognised only by its offsets and records", "cure", "upgrade to Kafka 2.8 or later")
	}
	return nil
}
