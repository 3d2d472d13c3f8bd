package certs

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/des"
	"crypto/md5"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"slices"
	"unicode/utf16"

	"github.com/youmark/pkcs8"
)

var errNotKey = errors.New("it is not an RSA, EC or Ed25519 key")

// The schemes of an encrypted PKCS#8 key. The manuals of PostgreSQL's JDBC driver and of Kafka prescribe the
// two old ones, because Java could read no other, and no Go library has them.
const (
	pbes2         = "1.2.840.113549.1.5.13"
	pbeMD5AndDES  = "1.2.840.113549.1.5.3"
	pbeSHAAnd3DES = "1.2.840.113549.1.12.1.3"
)

func parseKey(der []byte, password string) (crypto.PrivateKey, error) {
	var encrypted struct {
		Scheme pkix.AlgorithmIdentifier
		Data   []byte
	}
	if _, err := asn1.Unmarshal(der, &encrypted); err != nil {
		return parseClearKey(der)
	}
	var key crypto.PrivateKey
	var err error
	switch scheme := encrypted.Scheme.Algorithm.String(); {
	case len(encrypted.Data)%des.BlockSize != 0:
		return nil, errNotKey
	case scheme == pbes2:
		key, err = decryptPBES2(der, password)
	case scheme == pbeMD5AndDES, scheme == pbeSHAAnd3DES:
		key, err = decryptPBES1(encrypted.Scheme, encrypted.Data, password)
	default:
		return nil, errors.New("the key's cipher is not supported; encrypt it anew with openssl pkcs8 -topk8 -v2 aes256")
	}
	if err != nil {
		return nil, ErrKeyPassword // A wrong password shows only as nonsense.
	}
	return key, nil
}

func parseClearKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errNotKey
}

func decryptPBES2(der []byte, password string) (key crypto.PrivateKey, err error) {
	defer func() {
		if recover() != nil { // The library hands a damaged file's lengths to crypto/cipher unchecked.
			err = errNotKey
		}
	}()
	return pkcs8.ParsePKCS8PrivateKey(der, []byte(password))
}

// decryptTraditional opens the PEM that openssl genrsa -aes256 and the like write.
func decryptTraditional(block *pem.Block, password string) ([]byte, error) {
	der, err := x509.DecryptPEMBlock(block, []byte(password)) //nolint:staticcheck // The format is weak, but users have it.
	if err == nil {
		_, err = parseClearKey(der)
	}
	if err != nil {
		return nil, ErrKeyPassword
	}
	return der, nil
}

func decryptPBES1(scheme pkix.AlgorithmIdentifier, data []byte, password string) (crypto.PrivateKey, error) {
	const maxRounds = 1 << 20
	var p struct {
		Salt   []byte
		Rounds int
	}
	if _, err := asn1.Unmarshal(scheme.Parameters.FullBytes, &p); err != nil || p.Rounds > maxRounds {
		return nil, errNotKey
	}
	var block cipher.Block
	var iv []byte
	if scheme.Algorithm.String() == pbeMD5AndDES { // RFC 8018, section 5.1
		sum := md5.Sum(append([]byte(password), p.Salt...))
		for range p.Rounds - 1 {
			sum = md5.Sum(sum[:])
		}
		block, _ = des.NewCipher(sum[:8])
		iv = sum[8:]
	} else {
		const forKey, forIV = 1, 2
		block, _ = des.NewTripleDESCipher(derivePKCS12(forKey, password, p.Salt, p.Rounds)[:24])
		iv = derivePKCS12(forIV, password, p.Salt, p.Rounds)[:des.BlockSize]
	}
	plain := make([]byte, len(data))
	cipher.NewCBCDecrypter(block, iv).CryptBlocks(plain, data)
	return x509.ParsePKCS8PrivateKey(plain) // It does not mind the padding that follows.
}

// derivePKCS12 returns the first two blocks of the function in RFC 7292, appendix B.2.
func derivePKCS12(purpose byte, password string, salt []byte, rounds int) []byte {
	const width = sha1.BlockSize
	fill := func(b []byte) []byte { return bytes.Repeat(b, width)[:(len(b)+width-1)/width*width] }
	var wide []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := slices.Concat(fill(salt), fill(wide))
	var out []byte
	for range 2 {
		sum := sha1.Sum(slices.Concat(fill([]byte{purpose}), input))
		for range rounds - 1 {
			sum = sha1.Sum(sum[:])
		}
		out = append(out, sum[:]...)
		addend := fill(sum[:])
		for number := range slices.Chunk(input, width) {
			for i, carry := width-1, 1; i >= 0; i-- {
				carry += int(number[i]) + int(addend[i])
				number[i], carry = byte(carry), carry>>8
			}
		}
	}
	return out
}
