package stack

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// refusedError is an answer with a status from 300 up.
type refusedError struct {
	status int
	body   []byte
}

func (e *refusedError) Error() string { return fmt.Sprintf("status %d: %s", e.status, e.body) }

// statusOf returns the status of a refusal, and 0 for any other outcome.
func statusOf(err error) int {
	if refused, ok := errors.AsType[*refusedError](err); ok {
		return refused.status
	}
	return 0
}

// Get returns the status and the body of the answer to a GET request.
func Get(t T, url string) (int, string, error) {
	status, answer, err := exchange(t, http.MethodGet, url, nil)
	return status, string(answer), err
}

// request sends body and decodes the answer into result, both as JSON; either may be nil.
func request(t T, method, url string, body, result any) error {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return err
		}
	}
	switch status, answer, err := exchange(t, method, url, &content); {
	case err != nil:
		return err
	case status >= http.StatusMultipleChoices:
		return fmt.Errorf("%s %s: %w", method, url, &refusedError{status, answer})
	case result != nil:
		return json.Unmarshal(answer, result)
	default:
		return nil
	}
}

// exchange sends content, unless that is nil, as JSON.
func exchange(t T, method, url string, content io.Reader) (status int, answer []byte, _ error) {
	ctx, cancel := step(t)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, url, content)
	if err != nil {
		return 0, nil, err
	}
	if content != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	return response.StatusCode, answer, err
}
