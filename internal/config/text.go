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

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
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

// readText is [readFile] followed by [decodeText].
func readText(path string) (string, error) {
	data, err := readFile(path)
	if err != nil {
		return "", err
	}
	return decodeText(data)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// decodeText turns a file as some editor saved it into UTF-8 with line feeds and no byte order mark.
func decodeText(data []byte) (string, error) {
	data, err := encodingOf(data).NewDecoder().Bytes(data)
	if err != nil || bytes.IndexByte(data, 0) >= 0 {
		return "", errors.New("it is not a text file; save it as UTF-8")
	}
	return lineEnds.Replace(strings.TrimLeft(string(data), "\uFEFF")), nil
}

// encodingOf knows UTF-16 without a byte order mark by its first character, which in every form is ASCII.
func encodingOf(data []byte) encoding.Encoding {
	switch {
	case len(data) < 2:
	case data[0] == 0xFF && data[1] == 0xFE, data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case data[0] == 0xFE && data[1] == 0xFF, data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	if utf8.Valid(data) {
		return encoding.Nop
	}
	return charmap.Windows1252 // It agrees with Latin-1, the encoding of Java's .properties, on every letter.
}
