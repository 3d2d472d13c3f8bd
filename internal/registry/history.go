package registry

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/walpost/walpost/envelope"
)

type subjectVersion struct {
	number, id int
	schema     *envelope.AvroSchema
}

// history yields a subject's versions from the newest back, and ends with the first error.
func (c *Client) history(ctx context.Context, subject string) iter.Seq2[subjectVersion, error] {
	return func(yield func(subjectVersion, error) bool) {
		var numbers []int
		err := c.call(ctx, "listing subject "+subject, func(node *sr.Client) (err error) {
			numbers, err = node.SubjectVersions(ctx, subject)
			return err
		})
		if err != nil && statusOf(err) != http.StatusNotFound {
			yield(subjectVersion{}, err)
			return
		}
		slices.Sort(numbers)
		for _, number := range slices.Backward(numbers) {
			version, err := c.parsedVersion(ctx, subject, number)
			if !yield(version, err) || err != nil {
				return
			}
		}
	}
}

func (c *Client) parsedVersion(ctx context.Context, subject string, number int) (subjectVersion, error) {
	found, err := c.version(ctx, subject, number)
	if err != nil {
		return subjectVersion{}, err
	}
	schema, err := c.parse(ctx, found.Schema)
	if err != nil {
		return subjectVersion{}, fmt.Errorf("version %d of subject %s: %w", number, subject, err)
	}
	return subjectVersion{number, found.ID, schema}, nil
}

// refusal explains why a subject does not take our schema. Registries word that each in their own way, and some
// not at all, so we work out the columns ourselves. Failing that, the registry's answer stands.
func (c *Client) refusal(ctx context.Context, subject string, ours *envelope.AvroSchema, answer error) error {
	rule := c.rule(ctx, subject)
	reason := answer.Error()
	for version, err := range c.history(ctx, subject) {
		if err != nil {
			break
		}
		if conflict := conflict(rule, ours, version); conflict != "" {
			reason = conflict
			break
		}
	}
	return fmt.Errorf("the schema registry refuses the new schema of subject %s under its compatibility rule %s: %s. "+
		"No record with that schema was written. Relax the subject's rule "+
		`(PUT /config/%s with {"compatibility":"NONE"}) and start again, to carry on from this change`,
		subject, rule, reason, subject)
}

const unknownRule = "(not readable by this account)"

func conflict(rule string, ours *envelope.AvroSchema, old subjectVersion) string {
	if err := ours.CanRead(old.schema); err != nil && !strings.HasPrefix(rule, "FORWARD") {
		return fmt.Sprintf("when the new schema reads version %d, %v", old.number, err)
	}
	if err := old.schema.CanRead(ours); err != nil && !strings.HasPrefix(rule, "BACKWARD") {
		return fmt.Sprintf("when version %d reads the new schema, %v", old.number, err)
	}
	return ""
}

// rule returns the subject's compatibility level, or else the registry's.
func (c *Client) rule(ctx context.Context, subject string) string {
	for _, scope := range []string{subject, sr.GlobalSubject} {
		var level sr.CompatibilityLevel
		err := c.call(ctx, "reading the compatibility rule", func(node *sr.Client) error {
			result := node.Compatibility(ctx, scope)[0]
			level = result.Level
			return result.Err
		})
		// Apicurio reports NONE for a subject without a rule of its own, and NONE cannot be what refused us.
		if err == nil && level != 0 && level != sr.CompatNone {
			return level.String()
		}
	}
	return unknownRule
}
