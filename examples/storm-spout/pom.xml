<?xml version="1.0" encoding="UTF-8"?>
<!-- Only a list of jars for Maven to fetch: nothing is built from it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>amqpwire</groupId>
  <artifactId>storm</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.storm</groupId>
      <artifactId>storm-server</artifactId>
      <version>2.8.0</version>
    </dependency>
  </dependencies>
</project>
