package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// placeholder is Kafka's ${provider:path:key} or ${provider:key}. Without a colon, as in ${topic}, it is plain text.
var placeholder = regexp.MustCompile(`\$\{([\w.-]+):([^}]*)\}`)

// providerClasses maps the classes of Kafka's config providers to their usual aliases.
var providerClasses = map[string]string{
	"FileConfigProvider":      "file",
	"EnvVarConfigProvider":    "env",
	"DirectoryConfigProvider": "directory",
}

// providers resolves placeholders.
type providers struct {
	// classes holds config.providers.<alias>.class by alias.
	classes map[string]string
	// files holds the properties files read so far, since a pipe can be read only once.
	files map[string][]*entry
	// again is set for a [Renewal], which leaves pipes alone.
	again bool
}

// kind returns the usual alias of the provider that an alias stands for.
func (p *providers) kind(alias string) string {
	if class, declared := p.classes[alias]; declared {
		return providerClasses[simpleName(class)]
	}
	return alias
}

// mayOpen refuses a path that the fence does not admit, and a second reading of a pipe, which could block for ever.
func (p *providers) mayOpen(path string, f *fence) error {
	if err := f.admitPath(path); err != nil || !p.again {
		return err
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s cannot be read again", path)
	}
	return nil
}

// expand makes one pass, so that a secret may itself hold what looks like a placeholder.
func (p *providers) expand(value string, f *fence) (string, error) {
	var first error
	size := len(value)
	expanded := placeholder.ReplaceAllStringFunc(value, func(match string) string {
		if first != nil {
			return ""
		}
		parts := placeholder.FindStringSubmatch(match)
		text, err := p.resolve(parts[1], parts[2], f)
		if size += len(text); size > maxFileSize {
			err = fmt.Errorf("its placeholders make it longer than the limit of %d MiB", maxFileSize>>20)
		}
		first = err
		return text
	})
	return expanded, first
}

func (p *providers) resolve(alias, reference string, f *fence) (string, error) {
	switch kind := p.kind(alias); kind {
	case "env":
		if strings.Contains(reference, ":-") {
			return "", errors.New("${env:NAME} takes no default value")
		}
		if err := f.admitVariable(reference); err != nil {
			return "", err
		}
		value, ok := os.LookupEnv(reference)
		if !ok {
			return "", fmt.Errorf("the environment variable %s is not set", reference)
		}
		return value, nil
	case "file", "directory":
		path, key := splitReference(reference)
		if path == "" || key == "" {
			return "", fmt.Errorf("this placeholder has the form ${%s:PATH:KEY}", alias)
		}
		if kind == "directory" {
			return p.fromDirectory(path, key, f)
		}
		if err := p.mayOpen(path, f); err != nil {
			return "", err
		}
		return p.fromFile(path, key)
	}
	// The alias is left out: this may be a password that only looks like a placeholder.
	return "", errors.New("its placeholder needs a config provider that walpost lacks; " +
		"use ${env:NAME}, ${file:PATH:KEY} or, for a mounted Kubernetes secret, ${directory:PATH:FILE}")
}

// splitReference cuts at the first colon that does not follow a drive letter.
func splitReference(reference string) (path, key string) {
	volume := filepath.VolumeName(reference)
	path, key, _ = strings.Cut(reference[len(volume):], ":")
	return volume + path, key
}

func (p *providers) fromFile(path, key string) (string, error) {
	entries, ok := p.files[path]
	if !ok {
		text, err := readProperties(path)
		if err != nil {
			return "", fmt.Errorf("cannot read %s: %w", path, err)
		}
		entries = parseProperties(path, text, &report{}) // Lines that are not asked for may be anything.
		p.files[path] = entries
	}
	for _, e := range slices.Backward(entries) {
		if e.key == key {
			return e.value, nil
		}
	}
	return "", fmt.Errorf("%s has no line %s=…; for a file that holds only the value, use ${directory:FOLDER:FILE}", path, key)
}

// fromDirectory drops the final line break that editors and echo add.
func (p *providers) fromDirectory(directory, name string, f *fence) (string, error) {
	if filepath.Base(name) != name {
		return "", fmt.Errorf("%s is not the name of a file directly in %s", name, directory)
	}
	path := filepath.Join(directory, name)
	if err := p.mayOpen(path, f); err != nil {
		return "", err
	}
	text, err := readText(path)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, err)
	}
	return strings.TrimSuffix(text, "\n"), nil
}

// simpleName is a Java class's name without its package.
func simpleName(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }

// isClass reports whether value names a class. As in Kafka Connect, it may lack the package and the last word.
func isClass(value, class string) bool {
	short := simpleName(class)
	return indexFold([]string{class, short, strings.TrimSuffix(short, "Connector"), strings.TrimSuffix(short, "Converter")}, value) >= 0
}
