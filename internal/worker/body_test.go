package worker

import (
	"errors"
	"maps"
	"net/http"
	"testing"
)

func FuzzABodyIsRefusedOrSurvivesBeingStored(f *testing.F) {
	f.Add(`{"a": "b", " c": 1.10, "d": true, "e": null, "f": "\ud800"}`)
	f.Add(`{"a": {"b": []}}`)
	f.Fuzz(func(t *testing.T, body string) {
		var posted, again properties
		if err := decode([]byte(body), &posted, ""); err != nil {
			if refused, ok := errors.AsType[*refusal](err); !ok || refused.Status != http.StatusBadRequest {
				t.Fatalf("not a bad request: %v", err)
			}
			return
		}
		if err := decode(compactJSON(posted), &again, ""); err != nil || !maps.Equal(posted.over(nil), again.over(nil)) {
			t.Errorf("%v became %v: %v", posted.over(nil), again.over(nil), err)
		}
	})
}

func TestAListThatHidesDataMayNotBePostedTwice(t *testing.T) {
	for name, refused := range map[string]bool{"column.exclude.list": true, "transforms.t.fields": true, "slot.name": false} {
		err := decode([]byte(`{"`+name+`": "a", "other": 1, "`+name+`": "b"}`), new(properties), "")
		if (err != nil) != refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}
