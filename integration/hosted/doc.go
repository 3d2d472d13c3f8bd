// Package hosted tests walpost behind PgBouncer, and behind stand-ins for the limits and errors of hosted services.
package hosted
