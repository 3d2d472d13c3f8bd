\getenv role ROLE
\getenv password ROLE_PASSWORD
ALTER ROLE :"role" PASSWORD :'password';
