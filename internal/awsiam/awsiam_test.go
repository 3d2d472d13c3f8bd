package awsiam

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/walpost/walpost/internal/config"
)

// staticCredentials leaves AWS's libraries nothing to fetch: tokens are signed locally, and the host names are only text.
func staticCredentials(t *testing.T) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	profiles := filepath.Join(t.TempDir(), "credentials")
	if err := os.WriteFile(profiles, []byte("[cdc]\naws_access_key_id=PROFILEKEY\naws_secret_access_key=other\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", profiles)
	t.Setenv("AWS_ACCESS_KEY_ID", "STATICKEY")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Cleanup(loaded.Clear)
}

func wantParts(t *testing.T, token string, err error, parts ...string) {
	t.Helper()
	for _, part := range append(parts, "X-Amz-Signature=") {
		if err != nil || !strings.Contains(token, part) {
			t.Errorf("%q lacks %q (%v)", token, part, err)
		}
	}
}

func TestAnRDSTokenIsSignedForTheRegionOfItsHost(t *testing.T) {
	staticCredentials(t)
	const address = "shop.abc.eu-west-1.rds.amazonaws.com:5432"
	token, err := RDSToken(t.Context(), config.AWS{}, address, "cdc")
	wantParts(t, token, err, address, "DBUser=cdc", "STATICKEY", "eu-west-1%2Frds-db")

	token, err = RDSToken(t.Context(), config.AWS{Region: "us-east-2"}, address, "cdc")
	wantParts(t, token, err, "us-east-2%2Frds-db")

	if _, err = RDSToken(t.Context(), config.AWS{}, "127.0.0.1:5432", "cdc"); err == nil || !strings.Contains(err.Error(), "AWS_REGION") {
		t.Errorf("without a region: %v", err)
	}
}

func TestAnMSKTokenIsSignedByTheNamedProfile(t *testing.T) {
	staticCredentials(t)
	token, err := MSKToken(t.Context(), config.AWS{Profile: "cdc"}, "b-1.shop.abc.c2.kafka.us-gov-west-1.amazonaws.com:9098")
	signed, _ := base64.RawURLEncoding.DecodeString(token)
	wantParts(t, string(signed), err, "PROFILEKEY", "us-gov-west-1%2Fkafka-cluster")
}
