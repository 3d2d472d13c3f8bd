package walpost;

import io.apicurio.common.apps.config.DynamicConfigPropertyList;
import java.util.ArrayList;
import javax.enterprise.inject.Produces;
import javax.inject.Singleton;

/** Stands in for the config index that pom.xml excludes: no setting can be changed while the registry runs. */
@Singleton
public class EmptyConfigIndex {
  @Produces
  DynamicConfigPropertyList dynamicProperties() {
    return new DynamicConfigPropertyList(new ArrayList<>());
  }
}
