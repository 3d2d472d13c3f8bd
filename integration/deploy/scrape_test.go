//go:build deploy

package deploy

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
)

// composed is the pipeline of the Compose file, run as processes on loopback: its server settings, SQL, roles and commands.
type composed struct {
	source, target *stack.Database
	walposts       []*stack.Monitored
}

func startComposed(t *testing.T, services map[string]service) composed {
	settings := stack.Properties{}
	for _, arg := range services["source"].Command {
		if name, value, ok := strings.Cut(arg, "="); ok {
			settings[name] = value
		}
	}
	server := stack.StartPostgres(t, stack.PostgresConfig{Settings: settings, HBA: []string{"host all cdc_reader,cdc_writer 127.0.0.1/32 scram-sha-256"}})
	c := composed{source: initialize(t, server, services["source"]), target: initialize(t, server, services["target"])}

	kafka, unique := stack.SharedKafka(t), stack.UniqueName()
	t.Cleanup(func() { kafka.DeleteTopics(t, unique) })
	for _, name := range []string{"connector", "connector", "sink"} {
		s := services[name]
		for variable, value := range s.Environment {
			t.Setenv(variable, value)
		}
		file := stack.WriteFile(t, "pipeline.yaml", replace(t, read(t, s.file(t, s.Command[1])),
			"kafka:9092", kafka.Addr, "hostname: source", "hostname: "+server.Host(), "port: 5432", "port: "+server.Port(), "target:5432", server.Addr,
			"topic.prefix: shop", "topic.prefix: "+unique+"\n  canary.interval.ms: 500", "name: replica", "name: replica\n    consumer.override.group.id: "+unique))
		c.walposts = append(c.walposts, stack.StartMonitored(t, s.Command[0], file))
	}
	return c
}

// initialize does what PostgreSQL's image does at its first start.
func initialize(t *testing.T, server *stack.Postgres, s service) *stack.Database {
	db := server.Database(s.Environment["POSTGRES_DB"])
	server.Database("postgres").Exec(t, "CREATE DATABASE "+db.Name)
	for _, volume := range s.Volumes {
		if !strings.HasPrefix(volume.Target, "/docker-entrypoint-initdb.d/") {
			continue
		}
		// Before version 15 psql has no \getenv.
		script := regexp.MustCompile(`\\getenv \w+ \w+`).ReplaceAllStringFunc(read(t, volume.Source), func(command string) string {
			words := strings.Fields(command)
			return `\set ` + words[1] + " " + s.Environment[words[2]]
		})
		server.Tool(t, "psql", "--set=ON_ERROR_STOP=1", "--file="+serverFile(t, server, script), db.URL())
	}
	return db
}

func serverFile(t *testing.T, server *stack.Postgres, content string) string {
	server.WriteFile(t, "init.sql", content)
	return server.DataDir + "/init.sql"
}

// prometheus is the address of a running one.
type prometheus string

// startPrometheus runs the Compose file's configuration, but with its targets by address, and in a hurry.
func startPrometheus(t *testing.T, s service, walposts []*stack.Monitored) prometheus {
	file := s.file(t, "/etc/prometheus/prometheus.yml")
	run(t, stack.DebianProgram(t, "promtool", "prometheus"), "check", "config", "--syntax-only", file)
	var targets []string
	for _, walpost := range walposts {
		targets = append(targets, `"`+walpost.Addr+`"`)
	}
	settings, _, found := strings.Cut(read(t, file), "    dns_sd_configs:")
	if !found {
		t.Fatal("the targets are not found by DNS")
	}
	settings = replace(t, settings, ": 5s", ": 500ms", ": 15s", ": 500ms", "alerts.yml", s.file(t, "/etc/prometheus/alerts.yml")) +
		"    static_configs: [{targets: [" + strings.Join(targets, ", ") + "]}]\n"
	addr := stack.FreeAddr(t)
	stack.StartProcess(t, "prometheus", exec.Command(stack.DebianProgram(t, "prometheus", "prometheus"), "--web.listen-address="+addr,
		"--config.file="+stack.WriteFile(t, "prometheus.yml", settings), "--storage.tsdb.path="+stack.TempDir(t)))
	return prometheus(addr)
}

// get decodes the data of an answer of the API.
func (p prometheus) get(t *testing.T, path string, data any) error {
	status, body, err := stack.Get(t, "http://"+string(p)+"/api/v1/"+path)
	if err != nil || status != 200 {
		return fmt.Errorf("%s gives status %d, %s: %w", path, status, body, err)
	}
	return json.Unmarshal([]byte(body), &struct{ Data any }{data})
}

// await waits until a query has a result.
func (p prometheus) await(t *testing.T, query string) {
	t.Helper()
	stack.Eventually(t, func() error {
		var data struct{ Result []json.RawMessage }
		if err := p.get(t, "query?query="+url.QueryEscape(query), &data); err != nil || len(data.Result) > 0 {
			return err
		}
		return fmt.Errorf("%s has no result", query)
	})
}

type dashboard struct {
	Templating struct{ List []struct{ Query string } }
	Panels     []struct{ Targets []struct{ Expr string } }
}

// wantKnown checks that each metric in text is among names.
func wantKnown(t *testing.T, names []string, text string) {
	t.Helper()
	for _, name := range regexp.MustCompile(`\b(walpost|process)_[a-z_]+`).FindAllString(text, -1) {
		if !slices.Contains(names, name) && !slices.Contains(names, name+"_count") {
			t.Errorf("there is no metric %s", name)
		}
	}
}

func TestPrometheusScrapesTheComposedPipeline(t *testing.T) {
	services := composeServices(t)
	c := startComposed(t, services)
	p := startPrometheus(t, services["prometheus"], c.walposts)
	c.target.Await(t, "SELECT count(*) = 1000 FROM orders")
	// A backfill that stays unfinished, for the sake of its metrics.
	c.source.Exec(t, `INSERT INTO signals VALUES ('a', 'pause-snapshot', '{}'), ('b', 'execute-snapshot', '{"data-collections": ["public.orders"]}')`)
	for _, query := range []string{
		`sum(up) == 3`, `sum(walpost_state{state="standby"}) == 1`, `sum(walpost_events_total{kind="sink"}) == 1100`, `walpost_snapshot_rows`,
		`walpost_slot_lag_bytes < 1e6`, `walpost_source_lag_seconds < 5`, `sum(walpost_sink_lag_records) == 0`, `walpost_sink_freshness_seconds < 5`,
	} {
		p.await(t, query)
	}
	var names []string
	stack.Check(t, "listing the metrics", p.get(t, "label/__name__/values", &names))

	t.Run("every query of the dashboard names metrics that exist, and finds them", func(t *testing.T) {
		board := decode[dashboard](t, read(t, services["grafana"].file(t, services["grafana"].Environment["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])))
		for _, variable := range board.Templating.List {
			wantKnown(t, names, variable.Query)
		}
		// Some panels show only what is wrong. Without their conditions they too must find something.
		expand := strings.NewReplacer("$job", ".*", "$name", ".*", "$__rate_interval", "1m", " > 0", "", " == 1", "")
		queries := 0
		for _, panel := range board.Panels {
			for _, target := range panel.Targets {
				if wantKnown(t, names, target.Expr); !t.Failed() {
					p.await(t, expand.Replace(target.Expr))
				}
				queries++
			}
		}
		if queries == 0 {
			t.Error("the dashboard has no queries")
		}
	})

	t.Run("every alert selects series that exist, and none is raised", func(t *testing.T) {
		for _, rule := range alertRules(t) {
			wantKnown(t, names, rule.Expr)
			for _, selector := range regexp.MustCompile(`\w+\{[^}]*\}`).FindAllString(rule.Expr, -1) {
				p.await(t, selector)
			}
		}
		p.await(t, "absent(ALERTS)")
		c.walposts[2].Kill(t)
		p.await(t, `ALERTS{alertname="WalpostDown"}`)
	})

	t.Run("the manual names every metric, and no other", func(t *testing.T) {
		manual := read(t, path(t, "docs/monitoring.md"))
		wantKnown(t, names, manual+read(t, path(t, "docs/runbook.md")))
		for _, name := range names {
			if family := regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, ""); strings.HasPrefix(name, "walpost_") && !strings.Contains(manual, "`"+family+"`") {
				t.Errorf("it lacks %s", family)
			}
		}
	})
}
