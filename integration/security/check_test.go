//go:build security

package security

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/finding"
)

func TestTheACLsThatCheckPrintsAreEnough(t *testing.T) {
	t.Parallel()
	source, target, broker := stack.NewDatabase(t), stack.NewDatabase(t), secureKafka(t)
	source.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
	pipeline, err := json.Marshal(map[string]any{
		"name": source.Name, "kafka": withPassword(t, "OPEN", "SASL_PLAINTEXT", "PLAIN", "limited", saslPassword),
		"source": source.Connector(), "sinks": []stack.Properties{{"name": target.Name, "connection.url": target.URL()}},
	})
	stack.Check(t, "writing the pipeline", err)
	path := stack.WriteFile(t, "pipeline.json", string(pipeline))
	check := func() finding.List {
		p := stack.StartWalpost(t, "check", path, "--json")
		p.Wait(t)
		var report struct{ Findings finding.List }
		stack.Check(t, "reading the report", json.Unmarshal([]byte(p.Stdout()), &report))
		if strings.Contains(p.Log(), secretMark) {
			t.Error("the report holds a secret")
		}
		return append(report.Findings.Of(finding.Error), report.Findings.Of(finding.Warning)...)
	}

	for _, g := range check().Groups() {
		_, command, ok := strings.Cut(g.Cure, "kafka-acls.sh ")
		if !ok {
			t.Fatalf("a finding is not about rights: %s", g)
		}
		t.Log(g)
		args := strings.Fields(strings.Replace(command, broker.Listeners["OPEN"], broker.Addr, 1)) // where anybody is an administrator
		stack.RunCommand(t, "kafka-acls", exec.Command("java",
			append([]string{"-XX:TieredStopAtLevel=1", "-cp", stack.KafkaClasspath(t), "org.apache.kafka.tools.AclCommand"}, args...)...))
	}
	stack.Eventually(t, func() error {
		if err := check().Err(); err != nil {
			return fmt.Errorf("with those rights: %w", err)
		}
		return nil
	})
	p := stack.StartWalpost(t, "run", path)
	target.Await(t, "SELECT count(*) = 1 FROM orders")
	if err := check().Err(); err != nil {
		t.Errorf("beside the pipeline: %v", err)
	}
	if status := p.Stop(t); status != 0 || strings.Contains(p.Log(), "AUTHORIZATION_FAILED") {
		t.Errorf("the status is %d, or the log has a refusal", status)
	}
}
