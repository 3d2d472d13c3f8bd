//go:build deploy

package deploy

import (
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

func alertRules(t *testing.T) (rules []rule) {
	for _, group := range decode[struct{ Groups []struct{ Rules []rule } }](t, read(t, path(t, "deploy/prometheus/alerts.yml"))).Groups {
		rules = append(rules, group.Rules...)
	}
	if len(rules) == 0 {
		t.Fatal("there are no alerts")
	}
	return rules
}

func TestEveryAlertFiresAndHasARunbookEntry(t *testing.T) {
	t.Parallel()
	tests := path(t, "deploy/prometheus/alerts_test.yml")
	run(t, stack.DebianProgram(t, "promtool", "prometheus"), "test", "rules", tests)

	type check struct {
		Alertname string
		Alerts    []struct{} `yaml:"exp_alerts"`
	}
	type test struct {
		Checks []check `yaml:"alert_rule_test"`
	}
	fired := map[string]int{}
	for _, test := range decode[struct{ Tests []test }](t, read(t, tests)).Tests {
		for _, check := range test.Checks {
			fired[check.Alertname] += len(check.Alerts)
		}
	}
	runbook := read(t, path(t, "docs/runbook.md"))
	for _, rule := range alertRules(t) {
		if fired[rule.Alert] == 0 {
			t.Errorf("no test has %s fire", rule.Alert)
		}
		if rule.Annotations["runbook"] != "docs/runbook.md#"+strings.ToLower(rule.Alert) || !strings.Contains(runbook, "\n## "+rule.Alert+"\n") {
			t.Errorf("%s leads to no entry of the runbook", rule.Alert)
		}
	}
}
