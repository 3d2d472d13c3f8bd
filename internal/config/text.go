package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of what is read. Real files are a thousandth of these.
const (
	maxFileSize   = 1 << 20
	maxDepth      = 16
	maxProperties = 10_000
	maxPatterns   = 10_000
	maxKeyLength  = 1024
)

// readFile reads a file or a pipe. Its error does not repeat the path.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return nil, withoutPath(err)
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxFileSize>>20)
	}
	return data, nil
}

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

// readText reads a file that is UTF-8, or UTF-16 with a byte order mark.
func readText(path string) (string, error) { return readAs(path, decodeText) }

// readProperties reads a file in the format of Java's properties.
func readProperties(path string) (string, error) { return readAs(path, decodeProperties) }

// readDocument reads a configuration in any of its forms.
func readDocument(path string) (string, error) {
	return readAs(path, func(data []byte) (string, error) {
		if isProperties(path, firstContent(lineEnds.Replace(string(data)))) {
			return decodeProperties(data)
		}
		return decodeText(data)
	})
}

func readAs(path string, decode func([]byte) (string, error)) (string, error) {
	data, err := readFile(path)
	if err != nil {
		return "", err
	}
	return decode(data)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decodeText returns UTF-8 with line feeds and no byte order mark. Its error never quotes the text, which has secrets.
func decodeText(data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not a text file; save it as UTF-8")
	}
	text := lineEnds.Replace(string(data))
	for i, line := range strings.Split(text, "\n") {
		if !utf8.ValidString(line) {
			return "", fmt.Errorf("line %d has a byte that is not UTF-8; retype it, and save the file as UTF-8", i+1)
		}
	}
	return strings.TrimLeft(text, "\uFEFF"), nil
}

// decodeProperties also takes Latin-1, which is the encoding that Java gives to this format.
// A file that has any UTF-8 character beyond ASCII is not Latin-1, since that reading would garble the character.
func decodeProperties(data []byte) (string, error) {
	text, err := decodeText(data)
	if err == nil || bytes.ContainsFunc(data, func(c rune) bool { return c >= utf8.RuneSelf && c != utf8.RuneError }) {
		return text, err
	}
	data, err = charmap.Windows1252.NewDecoder().Bytes(data) // It agrees with Latin-1 on every letter.
	if err != nil {
		return "", err
	}
	return decodeText(data)
}
