//go:build security

// Package security tests TLS and logins against real servers, with keys that openssl and keytool have written.
package security

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/walpost/walpost/integration/stack"
	"github.com/walpost/walpost/internal/config"
)

func TestMain(m *testing.M) { stack.Main(m) }

// The passwords of the files. Every password in this suite starts with secretMark, which no message may hold.
const (
	secretMark    = "s3cret"
	storePassword = secretMark + "-store"
	keyPassword   = secretMark + "-key"
)

// makeFiles follows the manuals of PostgreSQL, its JDBC driver and Kafka. The client is called "client", and is
// signed by an intermediate authority. The server's certificate is for 127.0.0.1, and its twin's by common name only.
const makeFiles = `set -e
authority() { openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=$1 -keyout $1.key -out $1.crt; }
issue() {
	openssl req -newkey rsa:2048 -nodes -subj /CN=$2 -keyout $1.key -out $1.csr
	echo "$4" > $1.ext
	openssl x509 -req -days 2 -in $1.csr -CA $3.crt -CAkey $3.key -CAcreateserial -extfile $1.ext -out $1.crt
}
authority ca
authority stranger
issue middle middle ca basicConstraints=critical,CA:TRUE
issue server server ca subjectAltName=IP:127.0.0.1
issue twin localhost ca basicConstraints=CA:FALSE
issue leaf client middle basicConstraints=CA:FALSE
cat leaf.crt middle.crt > client.crt
cat middle.crt leaf.key leaf.crt > client.pem
cat server.key server.crt > server.pem
cat twin.key twin.crt > twin.pem
sed 's/$/\r/' ca.crt > ca-crlf.crt
openssl x509 -in ca.crt -outform DER -out ca.der

openssl rsa -in leaf.key -traditional -out pkcs1.key
openssl rsa -in leaf.key -traditional -aes256 -passout pass:$KEY -out pkcs1-aes.key
pkcs8() { openssl pkcs8 -topk8 -in leaf.key -passout pass:$KEY "$@"; }
pkcs8 -nocrypt -outform DER -out clear.pk8
pkcs8 -v2 aes256 -out aes.key
pkcs8 -v2 aes256 -outform DER -out aes.pk8
pkcs8 -v1 PBE-SHA1-3DES -out 3des.key
pkcs8 -v1 PBE-MD5-DES -provider legacy -provider default -outform DER -out des.pk8
openssl pkcs12 -export -name user -inkey leaf.key -in client.crt -passout pass:$STORE -out client.p12
openssl pkcs12 -export -legacy -inkey leaf.key -in client.crt -passout pass:$STORE -out legacy.p12

trust() { keytool -importcert -noprompt -alias ca -file ca.crt -storepass $STORE -keystore $1 -storetype $2; }
trust trust.jks JKS
trust trust.p12 PKCS12
cp client.p12 both.p12
trust both.p12 PKCS12
keytool -importkeystore -srckeystore client.p12 -srcstorepass $STORE -srcalias user \
	-destkeystore client.jks -deststoretype JKS -deststorepass $STORE -destkeypass $KEY
trust client.jks JKS
`

var sharedFiles stack.Shared[string]

// file returns the path of one of the files that makeFiles makes.
func file(t *testing.T, name string) string {
	t.Helper()
	return filepath.Join(sharedFiles.Get(t, func(t stack.T) string {
		script := exec.Command("sh", "-c", makeFiles)
		script.Dir, script.Env = stack.TempDir(t), append(os.Environ(), "STORE="+storePassword, "KEY="+keyPassword)
		stack.RunCommand(t, "making keys with openssl and keytool", script)
		return script.Dir
	}), name)
}

func content(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(file(t, name))
	stack.Check(t, "reading "+name, err)
	return string(data)
}

// load reads a connector with these properties as the binary does.
func load(t *testing.T, properties ...stack.Properties) (*config.Source, error) {
	t.Helper()
	least := stack.Properties{
		"topic.prefix": "p", "bootstrap.servers": "127.0.0.1:1", "database.hostname": "127.0.0.1", "database.user": "u", "database.dbname": "postgres",
	}
	pipeline, err := config.Load(stack.ConnectorFile(t, "c", least, stack.Merge(properties...)), config.Options{})
	if err != nil {
		return nil, err
	}
	return pipeline.Source, nil
}

// wantFailure checks for one line that holds cure and no secret.
func wantFailure(t *testing.T, err error, cure string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cure) || strings.Contains(err.Error(), secretMark) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("want a failure with %q, got: %v", cure, err)
	}
	t.Log(err)
}
